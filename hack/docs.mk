generate: generate-docs

# This runs before the recipe of `generate`, so it must bring the CRD and the deep-copy functions up to date itself.
.PHONY: generate-docs
generate-docs: ## Regenerate the reference for the Ring, the flags, the plugin and the metrics.
	$(CONTROLLER_GEN) object paths=./api/... crd output:crd:dir=config/crd
	go run ./hack/refdocs
