# shellcheck shell=bash
# compile WHAT PACKAGES [FLAG...] compiles what some programs import, and reports how far it is every ten seconds.
# `go build` with the same flags then has little left to do but link. With nothing to compile, it prints nothing.
compile() {
  local what=$1 imports total line count=0 reported=$SECONDS
  # shellcheck disable=SC2086 # PACKAGES is a list.
  imports=$(go list -deps -f '{{if and .DepOnly (not .Standard)}}{{.ImportPath}}{{end}}' $2)
  shift 2
  # shellcheck disable=SC2086
  total=$(go build -n "$@" $imports 2>&1 | grep -c '/compile ') || return 0
  echo "Compiling $total packages for $what." >&2
  # shellcheck disable=SC2086
  go build -v "$@" $imports 2>&1 | while IFS= read -r line; do
    # Anything but the name of a package is the compiler's complaint.
    if [[ $line == *[[:space:]]* ]]; then
      echo "$line" >&2
      continue
    fi
    count=$((count + 1))
    if ((SECONDS - reported >= 10)); then
      echo "  $count of $total" >&2
      reported=$SECONDS
    fi
  done
}

# kubernetes_ldflags VERSION prints the linker's flags for Kubernetes' programs. Without them those report v0.0.0, and
# feature gates follow the version.
kubernetes_ldflags() {
  local major minor package flags="-s -w"
  IFS=. read -r major minor _ <<<"${1#v}"
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    flags+=" -X $package.gitVersion=$1 -X $package.gitMajor=$major -X $package.gitMinor=$minor"
  done
  echo "$flags"
}
