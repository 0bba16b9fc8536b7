# A stock Flux install with three shards beside it. To add one, copy a shard's folder and list it here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [install, shard1, shard2, shard3]
patches:
# The default controllers keep whatever has no shard.
- target:
    kind: Deployment
    name: (source|kustomize|helm)-controller
    labelSelector: "!sharding.fluxcd.io/key"
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--watch-label-selector=!sharding.fluxcd.io/key"}
