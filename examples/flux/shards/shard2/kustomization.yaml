apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../template]
labels:
- pairs: {sharding.fluxcd.io/key: shard2}
  includeSelectors: true
patches:
- target: {kind: Deployment}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --watch-label-selector=sharding.fluxcd.io/key=shard2
# This overrides the earlier flag. The Ring's readyExpression looks for this host.
- target: {kind: Deployment, name: source-controller}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --storage-adv-addr=source-controller-shard2.$(RUNTIME_NAMESPACE).svc.cluster.local.
transformers:
- |
  apiVersion: builtin
  kind: SuffixTransformer
  metadata: {name: workloads}
  suffix: -shard2
  fieldSpecs: [{kind: Deployment, path: metadata/name}, {kind: Service, path: metadata/name}]
# Flux names a Lease after the selector: printf sharding.fluxcd.io/key=shard2 | sha256sum | cut -c1-8
- |
  apiVersion: builtin
  kind: SuffixTransformer
  metadata: {name: leases}
  suffix: "-b5f72efd"
  fieldSpecs: [{kind: Lease, path: metadata/name}]
