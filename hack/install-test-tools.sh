#!/usr/bin/env bash
# Installs those of helm, promtool and buildah that are missing, for `make test-install` and
# `make test-release`. It is for Debian, as root. Helm comes from conda-forge, through micromamba.
set -euo pipefail

tools=${XDG_CACHE_HOME:-$HOME/.cache}/signet/tools
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH
missing() { ! command -v "$1" >/dev/null; }

if missing buildah || missing promtool; then
  apt-get update -qq
fi
if missing buildah; then
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah
fi
if missing promtool; then
  # Unpacked, because installing the package would start Prometheus. Debian 13 split promtool off.
  package=prometheus
  [ -z "$(apt-cache search --names-only '^promtool$')" ] || package=promtool
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  (cd "$stage" && apt-get download -qq "$package" && dpkg-deb -x ./*.deb .)
  install "$stage/usr/bin/promtool" "$tools/bin/"
fi
if missing helm; then
  if missing micromamba; then
    echo "Put helm on PATH, or micromamba so that this script can install it." >&2
    exit 1
  fi
  micromamba create -q -y -p "$tools/helm" -c conda-forge 'kubernetes-helm=4'
  ln -sf "$tools/helm/bin/helm" "$tools/bin/"
fi
