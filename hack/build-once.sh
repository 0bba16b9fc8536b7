# shellcheck shell=bash
# build_once NAME WHAT prints the folder NAME in a cache outside the checkout, so that clones share it.
# If it is missing, the caller's function `build` fills it first, given a staging folder.
build_once() {
  dir=${XDG_CACHE_HOME:-$HOME/.cache}/signet/$1-$(go env GOOS)-$(go env GOARCH)
  if [ ! -d "$dir" ]; then
    echo "Building $2 into $dir. It is kept for later runs." >&2
    mkdir -p "$(dirname "$dir")"
    stage=$(mktemp -d "$dir.XXXXXX")
    trap 'rm -rf "$stage"' EXIT
    build "$stage" >&2
    # Another build may have won the race; its result is as good.
    [ -d "$dir" ] || mv "$stage" "$dir"
  fi
  echo "$dir"
}
