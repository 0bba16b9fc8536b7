.DEFAULT_GOAL := help
SHELL := bash

CONTROLLER_GEN := go tool -modfile=hack/tools/go.mod controller-gen
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Not `go run`, which fails on Ctrl-C even when the program stops cleanly.
.PHONY: bin/demo
bin/demo:
	@go build -o $@ ./examples/demo

.PHONY: demo
demo: bin/demo ## Show Signet at work on a local control plane, then clean up.
	@bin/demo

.PHONY: up
up: bin/demo ## Run a local control plane and the server until interrupted.
	@bin/demo --up

.PHONY: test
test: controlplane ## Run the unit and integration tests, with the race detector.
	go test -race -count=1 -parallel=6 -timeout=30m ./...

.PHONY: controlplane
controlplane: ## Build etcd and Kubernetes, unless KUBEBUILDER_ASSETS is set or they are cached.
	@hack/controlplane.sh >/dev/null

.PHONY: generate
generate: ## Regenerate the CRD and the deep-copy functions.
	$(CONTROLLER_GEN) object paths=./api/... crd output:crd:dir=config/crd

.PHONY: verify
verify: ## Check that generated files and go.mod are current.
	go mod tidy -diff
	@before=$$(git ls-files -z -co --exclude-standard | xargs -0 cksum); $(MAKE) -s generate || exit; \
	diff <(echo "$$before") <(git ls-files -z -co --exclude-standard | xargs -0 cksum) || { echo "Generated files were out of date: commit the result of make generate."; exit 1; }

.PHONY: lint
lint: ## Run go vet and golangci-lint on all code, tests included.
	go vet -tags bench,chaos,compat,install ./...
	$$(hack/tool.sh $(GOLANGCI_LINT)) run ./...

include $(wildcard hack/*.mk)
