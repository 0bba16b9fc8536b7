#!/usr/bin/env bash
# Prints the arguments with which go test runs just the tests that have a build tag: hack/tagged-tests.sh TAG [FOLDER]
# They come from the files, so a new test is run whatever its name or package.
set -euo pipefail
cd "$(dirname "$0")/.."

files=$(grep -rlE --include='*_test.go' "^//go:build (.* )?$1( |$)" "${2:-.}")
names=$(grep -ho '^func Test[[:alnum:]_]*' $files | cut -c 6- | paste -s -d '|' -)
echo "'-run=^($names)\$'" $(for file in $files; do dirname "$file"; done | sort -u)
