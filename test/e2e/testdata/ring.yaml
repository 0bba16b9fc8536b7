apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: fleet
spec:
  partitions: 360
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: fleet
  resources:
  - resource: configmaps
  - resource: secrets
  members: {type: Leases, namespace: fleet}
