.PHONY: plugin
plugin: ## Build the kubectl plugin, and its completion, into bin/.
	go build -o bin/kubectl-signet ./cmd/kubectl-signet
	ln -sf kubectl-signet bin/kubectl_complete-signet

.PHONY: krew
krew: ## After make dist, write the krew manifest for archives served at DIST_URL.
	manifest=$$(hack/krew.sh '$(DIST)' '$(VERSION)' '$(DIST_URL)') && echo "$$manifest" >'$(DIST)/signet.yaml'
