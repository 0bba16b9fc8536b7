SEED ?= 1
FAULTS ?= 500
CHAOS_TEST := go test -tags chaos -count=1 -v -timeout=0 ./test/chaos

.PHONY: chaos
chaos: controlplane ## Run servers and members under load and FAULTS random faults, drawn from SEED.
	$(CHAOS_TEST) -run '^TestChaos$$' -seed=$(SEED) -faults=$(FAULTS)

.PHONY: chaos-short
chaos-short: ## The same with a dozen faults, for CI.
	@$(MAKE) --no-print-directory chaos FAULTS=12

.PHONY: chaos-broken
chaos-broken: controlplane ## Check that the chaos run fails on builds with planted bugs.
	$(CHAOS_TEST) -run '^TestBrokenBuilds$$' -seed=$(SEED)
