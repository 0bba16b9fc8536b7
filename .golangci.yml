version: "2"
run:
  build-tags: [bench, chaos, compat, e2e, flux, install, recipes, release]
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - gocritic
  - lll
  - loggercheck
  - misspell
  - modernize
  - nolintlint
  - revive
  - unconvert
  - usestdlibvars
  settings:
    depguard:
      rules:
        libraries:
          files: ["**/pkg/**", "**/api/**", "**/internal/member/**", "!$test"]
          deny:
          - {pkg: github.com/google/cel-go, desc: operators that import the libraries should not pay for CEL}
          - {pkg: k8s.io/apiserver, desc: operators that import the libraries should not pay for the API server}
        membership:
          files: ["**/internal/member/**", "!**/internal/member/partitioncache/**", "!$test"]
          list-mode: lax
          allow: [sigs.k8s.io/controller-runtime/pkg/client]
          deny:
          - {pkg: sigs.k8s.io/controller-runtime, desc: membership must work in a program with no manager and no cache}
          - {pkg: github.com/signet-k8s/signet/internal/member/partitioncache, desc: membership must work in a program with no cache}
          - {pkg: github.com/signet-k8s/signet/pkg, desc: the libraries are built on membership}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [lll], source: '^\s*// \+kubebuilder:'} # A marker cannot be wrapped.
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/signet-k8s/signet, example.com/websites]
