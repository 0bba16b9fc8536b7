.PHONY: plugin
plugin: ## Build the kubectl plugin, and its completion, into bin/.
	go build -o bin/kubectl-signet ./cmd/kubectl-signet
	ln -sf kubectl-signet bin/kubectl_complete-signet
