# Apply rbac.yaml first, and delete it last.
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
  - resource: secrets
    owners:
    - resource: configmaps
  members:
    type: Leases
    namespace: mirror-system
