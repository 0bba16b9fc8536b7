# Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: accounts
spec:
  namespaceSelector:
    matchLabels:
      example.com/accounts: "true"
  resources:
  - resource: serviceaccounts
  - resource: configmaps
    owners:
    - resource: serviceaccounts
  members:
    type: Leases
    namespace: accounts-system
