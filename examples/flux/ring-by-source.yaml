# Puts each Flux source on one shard with everything that reads it, in any namespace.
# Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: flux
spec:
  members:
    type: Named
    label: sharding.fluxcd.io/key
    names: [shard1, shard2]
  objectSelector:
    matchExpressions:
    - {key: shard-pinned, operator: DoesNotExist}
  # Every key is <Kind>/<namespace>/<name> of the source. Do not use owners with nameExpression
  # instead: deleting a source would then delete its consumers, and Flux would prune what they applied.
  resources:
  - group: source.toolkit.fluxcd.io
    resource: gitrepositories
    keyExpression: object.kind + '/' + object.metadata.namespace + '/' + object.metadata.name
  - group: source.toolkit.fluxcd.io
    resource: ocirepositories
    keyExpression: object.kind + '/' + object.metadata.namespace + '/' + object.metadata.name
  - group: source.toolkit.fluxcd.io
    resource: helmrepositories
    keyExpression: object.kind + '/' + object.metadata.namespace + '/' + object.metadata.name
  - group: source.toolkit.fluxcd.io
    resource: buckets
    keyExpression: object.kind + '/' + object.metadata.namespace + '/' + object.metadata.name
  - group: source.toolkit.fluxcd.io
    resource: helmcharts
    version: v1
    keyExpression: object.spec.sourceRef.kind + '/' + object.metadata.namespace + '/' + object.spec.sourceRef.name
  - group: kustomize.toolkit.fluxcd.io
    resource: kustomizations
    version: v1
    keyExpression: >-
      object.spec.?sourceRef.optMap(ref,
      ref.kind + '/' + (ref.?namespace.orValue('') == '' ? object.metadata.namespace : ref.namespace) + '/' + ref.name)
  - group: helm.toolkit.fluxcd.io
    resource: helmreleases
    version: v2
    keyExpression: >-
      object.spec.?chartRef.or(object.spec.?chart.?spec.?sourceRef).optMap(ref,
      ref.kind + '/' + (ref.?namespace.orValue('') == '' ? object.metadata.namespace : ref.namespace) + '/' + ref.name)
