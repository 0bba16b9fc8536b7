generate: generate-ledger

.PHONY: generate-ledger
generate-ledger:
	$(CONTROLLER_GEN) object paths=./examples/ledger/api/... crd output:crd:dir=examples/ledger/crds
