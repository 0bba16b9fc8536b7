.PHONY: test-flux
test-flux: controlplane ## Run examples/flux with Flux's own controllers. Linux only.
	@hack/flux.sh >/dev/null
	$(GO_TEST) -tags flux -count=1 -v -timeout=45m ./test/flux

.PHONY: bench-flux
bench-flux: controlplane ## Measure Flux's scaling and throughput under the launcher. BENCH_FLAGS=-objects=200 is quicker.
	@hack/flux.sh >/dev/null
	$(GO_TEST) -tags flux,bench -count=1 -v -timeout=45m $(shell hack/tagged-tests.sh bench ./test/flux) $(BENCH_FLAGS)
