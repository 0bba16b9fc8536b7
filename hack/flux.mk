.PHONY: test-flux
test-flux: controlplane ## Run examples/flux with Flux's own source- and kustomize-controllers. Linux only.
	@hack/flux.sh >/dev/null
	$(GO_TEST) -tags flux -count=1 -v -timeout=45m ./test/flux
