BENCH_FLAGS ?=

.PHONY: bench
bench: ## Measure each case beside its baseline. BENCH_FLAGS=-h lists the options.
	go run -tags bench ./test/bench $(BENCH_FLAGS)
