# Puts all the Flux objects of a namespace on one shard. For clusters where no sourceRef crosses a
# namespace; otherwise use ring-by-source.yaml. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: flux
spec:
  members:
    type: Named
    label: sharding.fluxcd.io/key
    names: [shard1, shard2]
  # The bootstrap objects stay with the default controllers, which can then repair a broken shard.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [flux-system]}
  objectSelector:
    matchExpressions:
    - {key: shard-pinned, operator: DoesNotExist}
  resources:
  - group: source.toolkit.fluxcd.io
    resource: gitrepositories
    keyExpression: object.metadata.namespace
  - group: source.toolkit.fluxcd.io
    resource: ocirepositories
    keyExpression: object.metadata.namespace
  - group: source.toolkit.fluxcd.io
    resource: helmrepositories
    keyExpression: object.metadata.namespace
  - group: source.toolkit.fluxcd.io
    resource: buckets
    keyExpression: object.metadata.namespace
  - group: source.toolkit.fluxcd.io
    resource: helmcharts
    keyExpression: object.metadata.namespace
  - group: kustomize.toolkit.fluxcd.io
    resource: kustomizations
    keyExpression: object.metadata.namespace
  - group: helm.toolkit.fluxcd.io
    resource: helmreleases
    keyExpression: object.metadata.namespace
