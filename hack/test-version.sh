#!/usr/bin/env bash
# Builds everything and tests the libraries on a later controller-runtime than go.mod's, which stays as it is:
# hack/test-version.sh CONTROLLER_RUNTIME KUBERNETES [GO_TEST...]
# Without GO_TEST, it only builds.
set -euo pipefail
cd "$(dirname "$0")/.."

runtime=$1 kubernetes=$2
shift 2
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
cp go.mod go.sum "$dir"
# The variable also reaches the builds that tests start, such as the server's.
export GOFLAGS="${GOFLAGS:-} -modfile=$dir/go.mod"

go get "sigs.k8s.io/controller-runtime@$runtime" k8s.io/{api,apiextensions-apiserver,apimachinery,apiserver,cli-runtime,client-go}"@$kubernetes"
go mod tidy
go list -m sigs.k8s.io/controller-runtime k8s.io/client-go
go build ./...
[ $# = 0 ] || "$@" ./pkg/... ./internal/member/... ./internal/stamp ./test/sharding ./test/lifecycle
