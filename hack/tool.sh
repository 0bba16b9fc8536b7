#!/usr/bin/env bash
# Prints the path of a Go tool, given as package@version, installing it outside the checkout first
# if need be.
set -euo pipefail

# Go does not name a program after a major version, such as v2.
name=$(basename "$(sed -E 's|/v[0-9]+$||' <<<"${1%@*}")")
dir=${XDG_CACHE_HOME:-$HOME/.cache}/signet/tools/$name-${1#*@}
if [ ! -x "$dir/$name" ]; then
  echo "Installing $1 into $dir." >&2
  GOBIN=$dir go install "$1" >&2
fi
echo "$dir/$name"
