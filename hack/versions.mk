verify: verify-release-modules

# This is also CI's proof that the code builds on the newest controller-runtime.
.PHONY: verify-release-modules
verify-release-modules:
	go mod tidy -modfile=hack/release.mod -diff
	go list -modfile=hack/release.mod -export ./cmd/... ./pkg/... >/dev/null

.PHONY: test-versions
test-versions: controlplane ## Build everything, and test the libraries, on controller-runtime v0.24 and v0.25.
	hack/test-version.sh v0.24.1 v0.36.0 env $(INTEGRATION_TEST)
	hack/test-version.sh v0.25.3 v0.37.2 env $(INTEGRATION_TEST)
