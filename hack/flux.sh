#!/usr/bin/env bash
# Prints the folder that holds Flux's source- and kustomize-controller, building them first if need be.
# config/<controller> in it has each one's own CRDs and Deployment.
set -euo pipefail

cd "$(dirname "$0")/flux"
version=$(awk '$1 == "github.com/fluxcd/source-controller" && NF > 1 { print $2 }' go.mod)

build() {
  go build -ldflags "-s -w" -o "$1/" tool
  mkdir "$1/config"
  for controller in source-controller kustomize-controller; do
    cp -R "$(go list -m -f '{{.Dir}}' "github.com/fluxcd/$controller")/config" "$1/config/$controller"
  done
  chmod -R u+w "$1/config"
}

source ../build-once.sh
build_once "flux-$version" "Flux's controllers $version"
