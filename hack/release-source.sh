#!/usr/bin/env bash
# Prints a folder that holds the files of a released commit, exporting them from git first if need
# be. The folder is outside the checkout, and what is built from it is cached beside it.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! commit=$(git rev-parse --quiet --verify "$1^{commit}" 2>/dev/null); then
  echo "This checkout does not have the released commit $1, which hack/releases.txt lists." \
    "Use a full clone, or run: git fetch --unshallow" >&2
  exit 1
fi
dir=${XDG_CACHE_HOME:-$HOME/.cache}/signet/release-$commit/src

if [ ! -d "$dir" ]; then
  mkdir -p "$(dirname "$dir")"
  stage=$(mktemp -d "$dir.XXXXXX")
  trap 'rm -rf "$stage"' EXIT
  git archive "$commit" | tar -x -C "$stage"
  # Another run may have exported the same files meanwhile.
  [ -d "$dir" ] || mv "$stage" "$dir"
fi
echo "$dir"
