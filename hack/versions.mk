# The controller-runtime and the Kubernetes libraries that go with it.
NEWEST_VERSIONS := v0.25.3 v0.37.2

verify: verify-newest-versions
.PHONY: verify-newest-versions
verify-newest-versions:
	hack/test-version.sh $(NEWEST_VERSIONS)

.PHONY: test-versions
test-versions: controlplane ## Build everything, and test the libraries, on controller-runtime v0.24 and v0.25.
	hack/test-version.sh v0.24.1 v0.36.0 env $(INTEGRATION_TEST)
	hack/test-version.sh $(NEWEST_VERSIONS) env $(INTEGRATION_TEST)
