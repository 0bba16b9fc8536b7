# Spreads Flux's releases over the shards that shards/ makes. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: flux
spec:
  members:
    type: Named
    label: sharding.fluxcd.io/key
    names: [shard1, shard2, shard3]
    # Long enough for a Pod to be replaced: a move makes every source of the shard be fetched again.
    liveness: {namespace: flux-system, failoverAfter: 2m}
  resources:
  # source-controller looks for a HelmChart's source, the HelmRepositories of a chart's dependencies and a
  # GitRepository's includes on its own shard only. All are in the object's namespace, so that is the key.
  # Do not use owners instead: deleting a source would then delete what names it.
  - group: source.toolkit.fluxcd.io
    resource: gitrepositories
    version: v1
    controller: source-controller
    keyExpression: &namespace object.metadata.namespace
    # The new shard serves the artifact, or has failed to make one, or is not going to try.
    readyExpression: &served >-
      object.spec.?suspend.orValue(false) ||
      (object.kind == 'HelmRepository' && object.spec.?type.orValue('') == 'oci') ||
      (object.?status.?artifact.hasValue()
        ? object.status.artifact.url.contains('//source-controller-' + shard + '.')
        : object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False'))
  - group: source.toolkit.fluxcd.io
    resource: helmrepositories
    version: v1
    controller: source-controller
    keyExpression: *namespace
    readyExpression: *served
  - group: source.toolkit.fluxcd.io
    resource: buckets
    version: v1
    controller: source-controller
    keyExpression: *namespace
    readyExpression: *served
  - group: source.toolkit.fluxcd.io
    resource: helmcharts
    version: v1
    controller: source-controller
    keyExpression: *namespace
    readyExpression: *served
    moveAfter:
    - {group: source.toolkit.fluxcd.io, resource: gitrepositories}
    - {group: source.toolkit.fluxcd.io, resource: helmrepositories}
    - {group: source.toolkit.fluxcd.io, resource: buckets}

  # The rest can be on any shard: artifacts are fetched over HTTP, and dependsOn is read from the API server.
  - group: source.toolkit.fluxcd.io
    resource: ocirepositories
    version: v1
    controller: source-controller
    keyExpression: &name object.metadata.namespace + '/' + object.metadata.name
    readyExpression: *served
  - group: kustomize.toolkit.fluxcd.io
    resource: kustomizations
    version: v1
    controller: kustomize-controller
    keyExpression: *name
    # Both controllers write this before they change anything. Between retries the reason is ProgressingWithRetry.
    busyExpression: &progressing >-
      object.?status.?conditions.orValue([]).exists(c,
      c.type == 'Reconciling' && c.status == 'True' && c.reason == 'Progressing')
    moveAfter:
    - {group: source.toolkit.fluxcd.io, resource: gitrepositories}
    - {group: source.toolkit.fluxcd.io, resource: ocirepositories}
    - {group: source.toolkit.fluxcd.io, resource: buckets}
  - group: helm.toolkit.fluxcd.io
    resource: helmreleases
    version: v2
    controller: helm-controller
    keyExpression: *name
    busyExpression: *progressing
    moveAfter:
    - {group: source.toolkit.fluxcd.io, resource: helmcharts}
    - {group: source.toolkit.fluxcd.io, resource: ocirepositories}
