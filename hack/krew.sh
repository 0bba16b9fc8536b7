#!/usr/bin/env bash
# Prints the krew manifest for the archives of make dist: hack/krew.sh FOLDER VERSION BASE_URL
set -euo pipefail

fail() { echo "$*" >&2; exit 1; }
dist=$1 version=$2 base=${3%/}
template=$(dirname "$0")/../cmd/kubectl-signet/krew.yaml
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]] || fail "krew needs a version such as v0.1.0, not '$version': set VERSION"
[[ $base =~ ^https?://[^\ \|\&]+$ ]] || fail "set DIST_URL to the http(s) address at which the archives will be served"
archives=$(grep -sF " kubectl-signet_${version}_" "$dist/checksums.txt") || fail "$dist has no plugin archive of $version: run make dist first"

sed -e '1d' -e "s|\${VERSION}|$version|" -e '/^  platforms:/q' "$template"
while read -r sum file; do
  platform=${file#"kubectl-signet_${version}_"} binary=kubectl-signet
  platform=${platform%.tar.gz}
  [[ $platform != windows_* ]] || binary+=.exe
  sed -e '1,/^  platforms:/d' -e "s|\${OS}|${platform%_*}|; s|\${ARCH}|${platform#*_}|" \
    -e "s|\${URI}|$base/$file|; s|\${SHA256}|\"$sum\"|; s|\${BIN}|$binary|" "$template"
done <<<"$archives"
