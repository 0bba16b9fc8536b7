# Apply crds/ and rbac.yaml first, and delete them last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: ledger
spec:
  namespaceSelector:
    matchLabels:
      example.com/ledger: "true"
  resources:
  - group: ledger.example.com
    resource: ledgers
  - group: ledger.example.com
    resource: entries
    finalizer: {name: ledger.example.com/posting}
    owners:
    - group: ledger.example.com
      resource: ledgers
      nameExpression: "'ledger'"
  members:
    type: Leases
    namespace: ledger-system
