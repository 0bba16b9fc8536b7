# The repository that a release's images, chart and install.yaml name.
IMAGE_REPOSITORY ?= localhost/signet
# The name of the image of `make image`.
IMAGE ?= localhost/signet:dev

.PHONY: release
release: ## Build every file of a release into dist/. Needs helm, kubectl, and buildah or docker.
	IMAGE_REPOSITORY='$(IMAGE_REPOSITORY)' hack/release/build.sh

.PHONY: image
image: ## Build only the release's image for this machine's architecture, named IMAGE, as bin/images/signet.tar.
	hack/release/build.sh image '$(IMAGE)' bin/images/signet.tar

# Helm reads nothing outside a chart, so the chart has copies.
generate: chart-files
.PHONY: chart-files
chart-files:
	$(CONTROLLER_GEN) crd paths=./api/... output:crd:dir=charts/signet/files
	cp config/monitoring/alerts.yaml config/monitoring/dashboard.json charts/signet/files/

INSTALL_TEST := PATH="$${XDG_CACHE_HOME:-$$HOME/.cache}/signet/tools/bin:$$PATH" $(GO_TEST) -count=1 -timeout=30m

.PHONY: test-install
test-install: controlplane ## Test the chart, the alerts, and Helm under a Ring. Needs helm and promtool.
	$(INSTALL_TEST) -parallel=6 $(SHORT) -tags install $(shell hack/tagged-tests.sh install)

.PHONY: test-release
test-release: controlplane release ## Build a release, and install Signet from its files and from git. Needs buildah.
	IMAGE_REPOSITORY='$(IMAGE_REPOSITORY)' $(INSTALL_TEST) -tags release $(shell hack/tagged-tests.sh release)
