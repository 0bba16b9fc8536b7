#!/usr/bin/env bash
# Runs examples/demo, after building those of its programs that this machine lacks: hack/demo/run.sh [--up]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=${here%/hack/demo}
links=$root/bin/controlplane
source "$here/../build-once.sh"
source "$here/../compile.sh"

version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' "$here/go.mod")
IFS=. read -r _ minor _ <<<"$version"
found=$("$here/find.sh" "$minor" "$(go env GOOS)-$(go env GOARCH)" "$links")

# The compiler, the linker and the control plane take much less CPU when they collect garbage less often.
export GOGC=${GOGC:-400}

# Signet imports none of these, so they can go without inlining and debug information. All other packages keep Go's
# default flags, so that they are compiled once for the control plane, Signet, the tests and the user's own programs.
quick=()
for module in k8s.io/{kubernetes,kubectl,kube-aggregator,cloud-provider,pod-security-admission} go.etcd.io; do
  quick+=("-gcflags=$module/...=-l -dwarf=false")
done

build() {
  compile "$name" "$package" "${quick[@]}"
  go build "${quick[@]}" -ldflags "$(kubernetes_ldflags "$version")" -o "$1/$name" "$package"
}

cd "$here"
mkdir -p "$links"
sources=$(cat go.mod controller-manager/*.go | cksum)
while read -r name package; do
  path=$(sed -n "s|^$name ||p" <<<"$found")
  # A command substitution does not inherit -e.
  [ -n "$path" ] || path=$(set -e; build_once "demo-$name-${sources%% *}" "$name")/$name
  [ "$path" -ef "$links/$name" ] || ln -sf "$path" "$links/$name"
done <<PROGRAMS
kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver
kube-controller-manager ./controller-manager
kubectl k8s.io/kubernetes/cmd/kubectl
etcd go.etcd.io/etcd/server/v3
PROGRAMS

cd "$root"
programs="./examples/demo ./cmd/server ./cmd/kubectl-signet"
[ "${1:-}" = --up ] || programs+=" ./cmd/signet-run ./examples/mirror ./test/isolation/fragile"
compile Signet "$programs"
# Not `go run`, which fails on Ctrl-C even when the program stops cleanly.
go build -ldflags=-w -o bin/demo ./examples/demo
KUBEBUILDER_ASSETS=$links exec bin/demo "$@"
