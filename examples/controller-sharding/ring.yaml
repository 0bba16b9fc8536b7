# Stands in for a ControllerRing named "example", whose controller reconciles Secrets and controls
# ConfigMaps. Put your ring's name in the three labels. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: example
spec:
  members:
    type: Named
    label: shard.alpha.sharding.timebertt.dev/example
    drainLabel: drain.alpha.sharding.timebertt.dev/example
    namespace: example-system # where the shards keep their Leases
    leaseSelector:
      matchLabels:
        alpha.sharding.timebertt.dev/controllerring: example
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: example
  resources:
  - resource: secrets
  - resource: configmaps
    owners: [{resource: secrets}]
