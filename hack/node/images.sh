#!/usr/bin/env bash
# Builds images as archives in bin/images, with buildah and no registry: hack/node/images.sh NAME...
#
#   signet, signet-previous   the image of a release, from the checkout and from the last released commit
#   mirror                    examples/mirror/Dockerfile
#   member                    test/e2e/member
#   pause, cert-manager       what hack/node.sh needs itself
#
# Each is named localhost/NAME:dev. A Dockerfile is built with the host's Go and its caches, on an empty base image.
set -euo pipefail
cd "$(dirname "$0")/../.."

command -v buildah >/dev/null || { echo "Building images needs buildah. Run hack/install-test-tools.sh." >&2 && exit 1; }
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p bin/images

source hack/buildah.sh

# pack NAME PROGRAM [CONFIG...] makes an image of one program, and of the libraries that it needs.
pack() {
  local container library
  container=$(buildah from scratch)
  buildah copy --quiet "$container" "$(realpath "$2")" "/bin/${2##*/}"
  for library in $(ldd "$2" 2>/dev/null | grep -o '/[^ ]*'); do
    buildah copy --quiet "$container" "$(realpath "$library")" "$library"
  done
  buildah config --user=65532:65532 --entrypoint="[\"/bin/${2##*/}\"]" "${@:3}" "$container"
  buildah commit --quiet --rm "$container" "localhost/$1:dev" >/dev/null
}

# build NAME CONTEXT DOCKERFILE builds in an image that has only a shell. The name is also the version.
build() {
  local flags=(--quiet --isolation=chroot --pull-never --build-arg=BUILD_IMAGE=localhost/builder:dev --build-arg=BASE_IMAGE=scratch)
  flags+=(--build-arg=TARGETOS=linux --build-arg=TARGETARCH="$(go env GOARCH)")
  for name in GOROOT GOMODCACHE GOCACHE; do flags+=(--volume="$(go env $name):/host/$name"); done
  pack builder /bin/sh --user=0 --entrypoint='[]' --env=PATH=/host/GOROOT/bin:/bin --env=GOMODCACHE=/host/GOMODCACHE \
    --env=GOCACHE=/host/GOCACHE --env=GOPROXY=off --env=TMPDIR=/run
  buildah build "${flags[@]}" --build-arg=VERSION="$1" --tag="localhost/$1:dev" --file="$2/$3" "$2" >/dev/null
}

# The builds above have no network, so this fills the module cache first.
download() { go list "$@" >/dev/null; }

for image in "$@"; do
  echo "Building bin/images/$image.tar." >&2
  case $image in
  signet)
    hack/release/build.sh image localhost/signet:dev bin/images/signet.tar
    continue
    ;;
  signet-previous)
    source=$(hack/release-source.sh "$(tail -n 1 hack/releases.txt)")
    if [ -x "$source/hack/release/build.sh" ]; then
      "$source/hack/release/build.sh" image localhost/signet-previous:dev "$PWD/bin/images/signet-previous.tar"
      continue
    fi
    # Earlier releases were compiled by a Dockerfile, which says which module file to use.
    download -C "$source" $(grep -o -e '-modfile=[^ ]*' "$source/Dockerfile") -deps ./cmd/...
    build signet-previous "$source" Dockerfile
    ;;
  mirror)
    download -deps ./examples/mirror
    build mirror . examples/mirror/Dockerfile
    ;;
  member)
    CGO_ENABLED=0 go build -trimpath -tags e2e -ldflags='-s -w' -o "$stage/member" ./test/e2e/member
    pack member "$stage/member"
    ;;
  pause)
    programs=$(hack/node/programs.sh)
    pack pause "$(find "$programs/debian" -path '*/bin/busybox')" --entrypoint='["/bin/busybox", "sleep", "inf"]'
    ;;
  cert-manager)
    # Its dependencies differ from a release's, so it is built as test/install builds it, and shares that cache.
    go build -C hack/certmanager -ldflags='-s -w' -o "$stage/certmanager" .
    pack cert-manager "$stage/certmanager"
    ;;
  *)
    echo "There is no image named $image." >&2
    exit 1
    ;;
  esac
  buildah push --quiet "localhost/$image:dev" "docker-archive:$stage/$image.tar:localhost/$image:dev"
  mv "$stage/$image.tar" bin/images/
done
