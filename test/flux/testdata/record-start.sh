#!/bin/sh
# Becomes kustomize-controller, after recording its own command line and those of the children that are running.
# Each child makes its record before it reads the others, so of any two that overlap, one sees the other.
set -eu
own=$STARTS/$REPLICA.$$
echo "$*" >"$own"
for other in "$STARTS"/*; do
  if [ "$other" != "$own" ]; then
    echo "$(tr '\0' ' ' 2>/dev/null <"/proc/${other##*.}/cmdline")" >>"$own"
  fi
done
KUBECONFIG=$CHILD_KUBECONFIG exec "$CONTROLLER" "$@"
