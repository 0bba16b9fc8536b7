SEED ?= 1
FAULTS ?= 500
# Regular expressions that select kinds of fault, and planted bugs, by name.
ONLY ?=
BUG ?=
CHAOS_TEST := $(GO_TEST) -tags chaos -count=1 -v -timeout=0 ./test/chaos
# These have targets of their own. `make chaos` runs every other test of the package, so a new one is not left out.
BROKEN_TESTS := Planting|BrokenBuilds
ROLLOUT_TESTS := Rollouts|BrokenRollouts

.PHONY: chaos
chaos: controlplane ## Run servers and members under load and FAULTS random faults, drawn from SEED.
	$(CHAOS_TEST) -skip '^Test($(BROKEN_TESTS)|$(ROLLOUT_TESTS))$$' -seed=$(SEED) -faults=$(FAULTS) -only="$(ONLY)" $(CHAOS_FLAGS)

.PHONY: chaos-short
chaos-short: ## The same with a dozen quick faults, for CI.
	@$(MAKE) --no-print-directory chaos FAULTS=12 CHAOS_FLAGS=-quick

.PHONY: chaos-broken
chaos-broken: controlplane ## Check that the chaos run catches each planted bug. BUG=none only compiles them.
	$(CHAOS_TEST) -parallel=3 -run '^Test($(BROKEN_TESTS))$$/($(BUG))' -seed=$(SEED)

.PHONY: chaos-broken-short
chaos-broken-short: ## Compile every planted bug, and run three that are caught within seconds, for CI.
	@$(MAKE) --no-print-directory chaos-broken BUG='grants-before-release|ignores-other-owners|skips-finalization'

.PHONY: chaos-rollouts
chaos-rollouts: controlplane ## Have Kubernetes' Deployment controller roll members out, and check that bugs planted there are caught.
	$(CHAOS_TEST) -parallel=3 -run '^Test($(ROLLOUT_TESTS))$$'
