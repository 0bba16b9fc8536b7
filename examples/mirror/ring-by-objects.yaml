# The same Ring, keyed by tenant and balanced by objects. The interval is short for the demo's sake.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: mirror
spec:
  namespaceSelector:
    matchLabels:
      example.com/mirror: "true"
  resources:
  - resource: configmaps
    keyExpression: object.metadata.labels.tenant
  - resource: secrets
    owners:
    - resource: configmaps
  members:
    type: Leases
    namespace: mirror-system
  placement:
    balanceBy: Objects
    interval: 1s
