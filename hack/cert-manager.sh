#!/usr/bin/env bash
# Prints the folder that holds cert-manager's controller and Pebble, an ACME server, building them first if need be.
# deploy in it has cert-manager's CRDs and its chart.
set -euo pipefail

cd "$(dirname "$0")/certmanager"
module=github.com/cert-manager/cert-manager
version=$(awk -v module=$module '$1 == module { print $2 }' go.mod)

build() {
  go build -ldflags "-s -w" -o "$1/" ./controller tool
  cp -R "$(go list -m -f '{{.Dir}}' $module)/deploy" "$1/deploy"
  chmod -R u+w "$1/deploy"
}

source ../build-once.sh
build_once "cert-manager-$version-$(cat go.mod controller/*.go | cksum | cut -d ' ' -f 1)" "cert-manager $version"
