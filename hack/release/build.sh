#!/usr/bin/env bash
# Builds a release into dist/, and publishes nothing. docs/maintainers/releasing.md lists the files.
#
#   hack/release/build.sh                    everything
#   hack/release/build.sh image NAME FILE    only the image for this machine's architecture, as an archive
#
# GoReleaser builds the programs, their archives and their bills of materials. It has no step for a chart, and makes
# images only with a Docker engine or with ko, which puts one program in each. So those follow here.
set -euo pipefail
cd "$(dirname "$0")/../.."

VERSION=$(sed -n 's/^version: //p' charts/signet/Chart.yaml)
export VERSION RELEASE_URL=${RELEASE_URL:-https://github.com/signet-k8s/signet/releases/download/v$VERSION}
repository=${IMAGE_REPOSITORY:-localhost/signet}
work=bin/release
PATH=${XDG_CACHE_HOME:-$HOME/.cache}/signet/tools/bin:$PATH

fail() { echo "$*" >&2 && exit 1; }
has() { type -P "$1" >/dev/null; }

# provide NAME PACKAGE puts a Go tool on PATH, unless it is there already.
provide() {
  local path
  if ! has "$1"; then
    path=$(hack/tool.sh "$2")
    PATH=$(dirname "$path"):$PATH
  fi
}

# pack ARCH NAME FILE saves an image of the programs that GoReleaser built.
pack() {
  local context=$stage/$1 flags=(--quiet "--platform=linux/$1" "--build-arg=VERSION=v$VERSION" "--tag=$2")
  mkdir "$context"
  cp hack/release/Dockerfile LICENSE "$work/signet-server_linux_$1"*/signet-server \
    "$work/signet-run_linux_$1"*/signet-run "$context"
  # The image's user must be able to run them, whatever the builder's umask.
  chmod a+rX "$context"/*
  if has buildah; then
    buildah build --isolation=chroot "${flags[@]}" "$context" >/dev/null
    buildah push --quiet "$2" "docker-archive:$context.tar:$2"
  else
    docker build "${flags[@]}" "$context" >/dev/null
    docker save --output "$context.tar" "$2"
  fi
  mv "$context.tar" "$3"
}

has buildah || has docker || fail "Building an image needs buildah or docker."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
source hack/buildah.sh
goreleaser=github.com/goreleaser/goreleaser/v2@v2.11.2

if [ $# = 3 ] && [ "$1" = image ]; then
  provide goreleaser $goreleaser
  arch=$(go env GOARCH)
  GOOS=linux GOARCH=$arch goreleaser build --snapshot --clean --single-target --id=signet-server --id=signet-run
  mkdir -p "$(dirname "$3")"
  pack "$arch" "$2" "$3"
  exit
fi

[ $# = 0 ] || fail "Usage: $0 [image NAME FILE]"
[[ $repository =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+$ ]] ||
  fail "IMAGE_REPOSITORY must be in lower case and have no tag, as in registry.example.com/signet, not '$repository'."
for program in helm kubectl; do has $program || fail "Building a release needs $program."; done
provide goreleaser $goreleaser
provide syft github.com/anchore/syft/cmd/syft@v1.44.0
goreleaser release --snapshot --clean --timeout=3h

files=$stage/dist
mkdir "$files"
for arch in amd64 arm64; do
  pack $arch "$repository:v$VERSION" "$files/signet-image_${VERSION}_linux_$arch.tar"
done
kubectl kustomize config/default | sed "s|image: localhost/signet:|image: $repository:|" >"$files/install.yaml"
cp -R charts/signet "$stage/chart"
sed "s|repository: localhost/signet$|repository: $repository|" charts/signet/values.yaml >"$stage/chart/values.yaml"
helm package "$stage/chart" --destination "$files" >/dev/null
cp "$work/krew/signet.yaml" "$files/krew.yaml"

sha256=(sha256sum)
has sha256sum || sha256=(shasum -a 256)
(cd "$files" && "${sha256[@]}" -- *) >>"$work/checksums.txt"
mv "$work"/*.tar.gz "$work"/*.spdx.json "$work/checksums.txt" "$files"
rm -rf dist
mv "$files" dist
echo "Release $VERSION is in dist/. Its chart and install.yaml run $repository:v$VERSION."
