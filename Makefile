.DEFAULT_GOAL := help
SHELL := bash

CONTROLLER_GEN := go tool -modfile=hack/tools/go.mod controller-gen
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# Linking and short-lived control planes spend a quarter of their time collecting garbage at the default
# GOGC. The race detector sleeps for a second at each exit unless told not to. `make lint` runs go vet.
GO_TEST := GOGC=400 GORACE=atexit_sleep_ms=0 go test -vet=off

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: ## Show Signet at work on a local control plane, then clean up.
	@hack/demo/run.sh

.PHONY: up
up: ## Run a local control plane and the server until interrupted.
	@hack/demo/run.sh --up

# With these variables, a test that asks for a control plane fails, whether through the test bed or envtest.
UNIT_TEST := SIGNET_UNIT_TESTS=1 KUBEBUILDER_ASSETS=/no-control-plane-in-unit-tests $(GO_TEST)
PACKAGES = $(shell go list ./... | sed "s|^$$(go list -m)|.|")
UNIT_PACKAGES = $(filter-out ./test/%,$(PACKAGES)) ./test/chaos/checker ./test/testbed
# The one test outside test/ that needs a control plane, and its package.
CERTS_TEST := TestANewCAIsTrustedBeforeItIsUsed
CERTS_PACKAGE := ./internal/webhook/certs
# These packages start no goroutine, and the race detector makes their simulations several times slower.
NO_RACE_PACKAGES := ./internal/balance ./internal/balance/isolate

.PHONY: test-unit
test-unit: ## Run the unit tests, without a control plane or the race detector.
	@$(UNIT_TEST) -skip '^$(CERTS_TEST)$$' $(UNIT_PACKAGES)

# Integration tests are limited by CPU, so a -p well above the number of cores only makes them time out.
INTEGRATION_TEST := $(GO_TEST) -count=1 -parallel=6 -timeout=30m
# The race detector adds about half to their CPU time, so `make test` keeps it for handovers and deletions.
RACE_PACKAGES := ./test/sharding ./test/deletion
# This skips the tests that call testbed.Long. Unit tests go without it, because it would shorten their property tests.
SHORT := -short

.PHONY: test
test: controlplane ## Run the unit tests, and the integration tests but for the longest.
	@$(UNIT_TEST) $(NO_RACE_PACKAGES)
	@$(UNIT_TEST) -race $(filter-out $(NO_RACE_PACKAGES) $(CERTS_PACKAGE),$(UNIT_PACKAGES))
	@$(MAKE) --no-print-directory -k -j2 test-with-race test-without-race

# They run side by side, since each package also spends time waiting for Leases and timeouts.
.PHONY: test-with-race test-without-race
test-with-race:
	@$(INTEGRATION_TEST) $(SHORT) -p=1 -race $(RACE_PACKAGES) $(CERTS_PACKAGE)
test-without-race:
	@$(INTEGRATION_TEST) $(SHORT) $(filter-out $(RACE_PACKAGES) $(UNIT_PACKAGES),$(PACKAGES))

.PHONY: test-long
test-long: controlplane ## Run `make test` and `make test-install` with the longest tests too, the first with the race detector throughout.
	SIGNET_SIMULATION_SCALE=7 $(UNIT_TEST) $(NO_RACE_PACKAGES)
	$(INTEGRATION_TEST) -race $(filter-out $(NO_RACE_PACKAGES),$(PACKAGES))
	@$(MAKE) --no-print-directory test-install SHORT=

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
	go vet -tags bench,chaos,compat,e2e,flux,install,recipes,release ./...
	@go run ./hack/headers $$(git ls-files '*.go')
	$$(hack/tool.sh $(GOLANGCI_LINT)) run ./...

include $(wildcard hack/*.mk)
