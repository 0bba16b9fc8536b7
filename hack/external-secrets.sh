#!/usr/bin/env bash
# Prints the folder that holds external-secrets, building it first if need be. deploy in it has its CRDs and its chart.
set -euo pipefail

cd "$(dirname "$0")/externalsecrets"
module=github.com/external-secrets/external-secrets
version=$(awk -v module=$module '$1 == module { print $2 }' go.mod)

build() {
  go build -ldflags "-s -w" -o "$1/" tool
  source=$(go list -m -f '{{.Dir}}' $module)
  cp -R "$source/deploy" "$1/deploy"
  chmod -R u+w "$1/deploy"
  # Helm would ask for an optional subchart, which is not in the module.
  chart=deploy/charts/external-secrets/Chart.yaml
  sed '/^dependencies:/,$d' "$source/$chart" >"$1/$chart"
}

source ../build-once.sh
build_once "external-secrets-$version" "external-secrets $version"
