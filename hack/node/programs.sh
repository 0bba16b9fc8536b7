#!/usr/bin/env bash
# Prints the folder that holds a node's programs, getting them first if need be. Debian's packages are unpacked and not
# installed, so no service starts. Kubernetes and etcd come from conda-forge, through micromamba.
set -euo pipefail

version=1.34.3
dir=${XDG_CACHE_HOME:-$HOME/.cache}/signet/node-$version

if [ ! -d "$dir/client" ]; then
  for program in apt-get micromamba; do
    command -v $program >/dev/null || { echo "Getting the node's programs needs $program." >&2 && exit 1; }
  done
  echo "Getting Kubernetes $version, etcd and containerd into $dir." >&2
  rm -rf "$dir"
  mkdir -p "$dir/debian"
  cd "$dir/debian"
  apt-get download -qq containerd runc containernetworking-plugins busybox-static >&2 ||
    { echo "Could not download Debian's packages. Run apt-get update first." >&2 && exit 1; }
  for package in *.deb; do dpkg-deb -x "$package" . && rm "$package"; done
  micromamba create -q -y -p "$dir/conda" --override-channels -c conda-forge kubernetes-{client,node,server}=$version etcd >&2
  # This comes last, and so marks the folder as complete.
  mkdir "$dir/client"
  ln -s ../conda/bin/kubectl "$dir/client/"
fi
echo "$dir"
