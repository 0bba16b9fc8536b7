#!/usr/bin/env bash
# Prints the folder that holds Flux's source-, kustomize- and helm-controller, building them first if need be.
# config/<controller> in it has each one's own CRDs and Deployment.
set -euo pipefail

cd "$(dirname "$0")/flux"
version_of() { awk -v module="github.com/fluxcd/$1" '$1 == module && NF > 1 { print $2 }' go.mod; }
version=$(version_of source-controller)-$(version_of helm-controller)

build() {
  go build -ldflags "-s -w" -o "$1/" tool
  mkdir "$1/config"
  for controller in source-controller kustomize-controller helm-controller; do
    cp -R "$(go list -m -f '{{.Dir}}' "github.com/fluxcd/$controller")/config" "$1/config/$controller"
  done
  chmod -R u+w "$1/config"
}

source ../build-once.sh
build_once "flux-$version" "Flux's controllers $version"
