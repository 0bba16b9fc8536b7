# The kubeconfig of a cluster to test on. It must have a single context.
E2E_KUBECONFIG ?=
# Flags for the tests, such as -run=TestHandovers or -image=registry.example.com/signet:v0.1.0.
E2E_FLAGS ?=

.PHONY: e2e-images
e2e-images: ## Build the images of `make test-e2e`, as archives in bin/images. Needs buildah.
	hack/node/images.sh signet signet-previous mirror member

.PHONY: test-e2e
test-e2e: ## Test with running Pods on the cluster of E2E_KUBECONFIG, which has cert-manager and those images.
	PATH="$${XDG_CACHE_HOME:-$$HOME/.cache}/signet/tools/bin:$$PATH" $(GO_TEST) -tags e2e -count=1 -timeout=1h -v ./test/e2e \
	  -cluster='$(abspath $(E2E_KUBECONFIG))' $(E2E_FLAGS)

# The node's network has no way out, so the modules are downloaded first.
.PHONY: test-e2e-node
test-e2e-node: e2e-images ## Run `make test-e2e` on a one-node cluster of its own. Needs root.
	go mod download
	hack/node.sh $(MAKE) --no-print-directory test-e2e
