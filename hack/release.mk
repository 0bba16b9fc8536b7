VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
IMAGE ?= localhost/signet:dev
# docker, podman or buildah.
CONTAINER_TOOL ?= docker
# Such as --platform=linux/amd64,linux/arm64 --push, or --build-arg=BASE_IMAGE=scratch.
IMAGE_FLAGS ?=
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
KUBECTL ?= kubectl

.PHONY: image
image: ## Build the image of the server and the launcher, named IMAGE.
	$(CONTAINER_TOOL) build --build-arg=VERSION=$(VERSION) --tag=$(IMAGE) $(IMAGE_FLAGS) .

.PHONY: dist
dist: ## Build release archives for PLATFORMS, and an install.yaml that runs IMAGE.
	KUBECTL='$(KUBECTL)' hack/dist.sh '$(DIST)' '$(VERSION)' '$(IMAGE)' $(PLATFORMS)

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
test-release: controlplane ## Build and run the image, the archives and the Go module, as a release does. Needs buildah.
	$(INSTALL_TEST) -tags release $(shell hack/tagged-tests.sh release)
