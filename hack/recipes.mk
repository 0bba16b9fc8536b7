RECIPES_TEST := PATH="$${XDG_CACHE_HOME:-$$HOME/.cache}/signet/tools/bin:$$PATH" $(GO_TEST) -count=1 -v -timeout=30m

.PHONY: test-cert-manager
test-cert-manager: controlplane ## Run examples/cert-manager with cert-manager's own controllers. Needs Linux and helm.
	@hack/cert-manager.sh >/dev/null
	$(RECIPES_TEST) -tags recipes -run '^TestCertManager' ./test/recipes $(RECIPES_FLAGS)

.PHONY: test-external-secrets
test-external-secrets: controlplane ## Run examples/external-secrets with external-secrets itself. Needs Linux and helm.
	@hack/external-secrets.sh >/dev/null
	$(RECIPES_TEST) -tags recipes -run '^TestExternalSecrets' ./test/recipes $(RECIPES_FLAGS)

.PHONY: bench-cert-manager bench-external-secrets
bench-cert-manager: controlplane ## Measure cert-manager's throughput on one replica and on four.
	@hack/cert-manager.sh >/dev/null
	$(RECIPES_TEST) -tags recipes,bench -run '^TestThroughputOfCertManager' ./test/recipes $(RECIPES_FLAGS)
bench-external-secrets: controlplane ## Measure external-secrets' throughput on one replica and on four.
	@hack/external-secrets.sh >/dev/null
	$(RECIPES_TEST) -tags recipes,bench -run '^TestThroughputOfExternalSecrets' ./test/recipes $(RECIPES_FLAGS)
