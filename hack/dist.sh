#!/usr/bin/env bash
# Builds a release: hack/dist.sh FOLDER VERSION IMAGE OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."

dist=$1 version=$2 image=$3
shift 3
mkdir -p "$dist"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
files=(install.yaml)

# archive NAME PACKAGE OS ARCH
archive() {
  local binary=$1 file=$1_${version}_$3_$4.tar.gz
  [ "$3" != windows ] || binary+=.exe
  CGO_ENABLED=0 GOOS=$3 GOARCH=$4 go build -trimpath \
    -ldflags "-s -w -X github.com/signet-k8s/signet/cmd/internal/version.version=$version" -o "$stage/$binary" "$2"
  tar -czf "$dist/$file" -C "$stage" "$binary" LICENSE
  files+=("$file")
}

"${KUBECTL:-kubectl}" kustomize config/default | sed "s|image: localhost/signet:dev$|image: $image|" >"$dist/install.yaml"
cp LICENSE "$stage"
for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/}
  archive kubectl-signet ./cmd/kubectl-signet "$os" "$arch"
  [ "$os" = windows ] || archive signet-server ./cmd/server "$os" "$arch"
  # Only Linux lets the launcher make sure that its child dies with it.
  [ "$os" != linux ] || archive signet-run ./cmd/signet-run "$os" "$arch"
done

cd "$dist"
if command -v sha256sum >/dev/null; then sha256sum "${files[@]}"; else shasum -a 256 "${files[@]}"; fi | tee checksums.txt
