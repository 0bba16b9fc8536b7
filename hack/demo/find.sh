#!/usr/bin/env bash
# Prints "NAME PATH" for each program of a control plane that this machine has in a version that serves the demo:
# hack/demo/find.sh MINOR OS-ARCH FOLDER
# MINOR is that of the API server which is built if none is found. FOLDER is left out of the search.
set -euo pipefail
api_minor=$1 platform=$2 skipped=$3

# Signet needs Kubernetes 1.34. The launcher needs streaming lists, which the API server refuses on an older etcd.
oldest_minor=34 oldest_etcd=3.5.13

newest_first() { printf '%s\n' "$@" | sort -rV; }

folders=$(
  echo "${KUBEBUILDER_ASSETS:-}"
  # What the tests have built, and then setup-envtest's store on Linux and on macOS.
  newest_first "${XDG_CACHE_HOME:-$HOME/.cache}"/signet/controlplane-*-"$platform"
  newest_first "${XDG_DATA_HOME:-$HOME/.local/share}"/kubebuilder-envtest/k8s/*-"$platform"
  newest_first "$HOME/Library/Application Support"/io.kubebuilder.envtest/k8s/*-"$platform"
  tr : '\n' <<<"$PATH"
)

version_of() {
  local arguments=(--version)
  [ "${1##*/}" != kubectl ] || arguments=(version --client)
  # Some wrappers of kubectl would otherwise ask the user's cluster which version to be.
  KUBECONFIG=/dev/null "$1" "${arguments[@]}" </dev/null 2>/dev/null | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p
}

# look_for NAME OLDEST [BEFORE] prints the first program with a version from OLDEST up to BEFORE, and sets `found` to
# that version.
look_for() {
  local folder version sorted
  while IFS= read -r folder; do
    if [ -z "$folder" ] || [ ! -x "$folder/$1" ] || [ "$folder" -ef "$skipped" ]; then continue; fi
    version=$(version_of "$folder/$1") || version=unknown
    sorted=$(printf '%s\n' "$2" "$version" "${3:-999}" | sort -V | sed -n 2p)
    if [ "$sorted" = "$version" ]; then
      echo "$1 $(cd "$folder" && pwd)/$1"
      found=$version
      return
    fi
    echo "Not using $folder/$1: its version is $version, and the demo needs $2 or newer${3:+, below $3}." >&2
  done <<<"$folders"
}

look_for etcd $oldest_etcd
found=1.$api_minor.0
look_for kube-apiserver 1.$oldest_minor
IFS=. read -r _ api_minor _ <<<"$found"
# These ranges are Kubernetes' version skew policy.
look_for kube-controller-manager 1.$((api_minor - 1)) 1.$((api_minor + 1))
look_for kubectl 1.$((api_minor - 1)) 1.$((api_minor + 2))
