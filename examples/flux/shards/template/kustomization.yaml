# What every shard has: three Deployments and a Service from the install, and a Lease for each Deployment.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../install, leases.yaml]
patches:
- target:
    labelSelector: app.kubernetes.io/component notin (source-controller, kustomize-controller, helm-controller)
  patch: &delete |
    {apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}
- target: {kind: CustomResourceDefinition|ServiceAccount}
  patch: *delete
# The default Service and Deployments select by app alone, and must not select a shard's Pods.
- target: {kind: Deployment, name: source-controller}
  patch: |
    - {op: replace, path: /spec/selector/matchLabels/app, value: source-controller-shard}
    - {op: replace, path: /spec/template/metadata/labels/app, value: source-controller-shard}
- target: {kind: Deployment, name: kustomize-controller}
  patch: |
    - {op: replace, path: /spec/selector/matchLabels/app, value: kustomize-controller-shard}
    - {op: replace, path: /spec/template/metadata/labels/app, value: kustomize-controller-shard}
- target: {kind: Deployment, name: helm-controller}
  patch: |
    - {op: replace, path: /spec/selector/matchLabels/app, value: helm-controller-shard}
    - {op: replace, path: /spec/template/metadata/labels/app, value: helm-controller-shard}
- target: {kind: Service, name: source-controller}
  patch: |
    - {op: replace, path: /spec/selector/app, value: source-controller-shard}
# By default, a fetch from a dead shard's source-controller is retried for 3.5 minutes, and blocks a worker.
- target: {kind: Deployment, name: (kustomize|helm)-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --http-retry=0}
# helm-controller does not retry a release when its chart comes back at another address with the same revision. It
# waits out its back-off, which by default doubles to 15 minutes.
- target: {kind: Deployment, name: helm-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --max-retry-delay=30s}
# A GitRepository that arrives just before one that it includes has no artifact for this long. The default is 30s.
- target: {kind: Deployment, name: source-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --requeue-dependency=2s}
