# Spreads ExternalSecrets over the replicas of external-secrets. Apply rbac.yaml first, and delete it last.
# Stores, generators, PushSecrets and Secrets are not listed, so whoever watches them sees them all.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: external-secrets
spec:
  members: {type: Leases, namespace: external-secrets}
  placement:
    # One key is one partition, so only one member of this pool runs the controller at a time.
    pools: [{name: pushes, keys: [pushes], whenEmpty: Wait}]
  resources:
  - group: external-secrets.io
    resource: clusterexternalsecrets
  # A ClusterExternalSecret finds its ExternalSecrets in its replica's cache.
  - group: external-secrets.io
    resource: externalsecrets
    owners: [{group: external-secrets.io, resource: clusterexternalsecrets}]
    whenUnowned: Root
  # Those that no ExternalSecret owns are a PushSecret's.
  - group: generators.external-secrets.io
    resource: generatorstates
    owners: [{group: external-secrets.io, resource: externalsecrets}]
    whenUnowned: Root
    keyExpression: "'pushes'"
