# examples/websites is a module of its own, so ./... leaves it out. test/adopter runs its tests.
WEBSITES := examples/websites

generate: generate-websites
verify: verify-websites
lint: lint-websites

.PHONY: generate-websites
generate-websites:
	$(CONTROLLER_GEN) object crd rbac:roleName=manager paths=./$(WEBSITES)/... \
		output:crd:dir=$(WEBSITES)/config/crd/bases output:rbac:dir=$(WEBSITES)/config/rbac

.PHONY: verify-websites
verify-websites:
	go -C $(WEBSITES) mod tidy -diff

.PHONY: lint-websites
lint-websites:
	go -C $(WEBSITES) vet ./...
	linter=$$(hack/tool.sh $(GOLANGCI_LINT)) && cd $(WEBSITES) && $$linter run ./...
