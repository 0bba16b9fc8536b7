.PHONY: compat
compat: controlplane ## Check the CRD and an upgrade against each commit in hack/releases.txt, and build the last one's programs.
	$(GO_TEST) -tags compat -count=1 -parallel=6 ./test/compat
