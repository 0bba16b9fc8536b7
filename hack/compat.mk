.PHONY: compat
compat: controlplane ## Check the Go API, the CRD and an upgrade against each commit in hack/releases.txt.
	$(GO_TEST) -tags compat -count=1 -parallel=6 ./test/compat
