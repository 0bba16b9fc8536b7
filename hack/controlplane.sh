#!/usr/bin/env bash
# Prints the folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl,
# building them first if need be. The folder is outside the checkout, so clones share it.
set -euo pipefail

if [ -n "${SIGNET_UNIT_TESTS:-}" ]; then
  echo "A unit test must not start a control plane. Move the test under test/." >&2
  exit 1
fi
if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
  echo "$KUBEBUILDER_ASSETS"
  exit
fi

cd "$(dirname "$0")/controlplane"
version=$(awk '$1 == "k8s.io/kubernetes" { print $2 } $2 == "k8s.io/kubernetes" { print $3 }' go.mod)

build() {
  compile "the control plane" tool
  go build -ldflags "$(kubernetes_ldflags "$version")" -o "$1/" tool
  mv "$1/server" "$1/etcd"
}

source ../build-once.sh
source ../compile.sh
build_once "controlplane-$version" "etcd and Kubernetes $version"
