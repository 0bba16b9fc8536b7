# Splits a stock external-secrets controller into sharded replicas and three single ones. README.md says why.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [copies]
patches:
- target: {kind: Deployment, name: "external-secrets(-pushes)?"}
  path: deployment.yaml
- target: {kind: Deployment, name: external-secrets}
  patch: |
    - {op: add, path: /spec/replicas, value: 2}
    # A new Pod's child first runs when an old Pod has left. If it fails, the rollout stops there.
    - {op: add, path: /spec/minReadySeconds, value: 45}
    - {op: add, path: /spec/strategy, value: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}

# Only the holder of the pool's partition reconciles PushSecrets. It sees them all, so it must stop when it loses that.
- target: {kind: Deployment, name: external-secrets-pushes}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: external-secrets-pushes}
    - {op: test, path: /spec/template/spec/containers/0/command/2, value: --on-loss=forget}
    - {op: replace, path: /spec/template/spec/containers/0/command/2, value: --pool=pushes}
- target: {kind: Deployment, name: "external-secrets(-kube-system|-signet-system)?"}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-push-secret-reconciler=false}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-cluster-push-secret-reconciler=false}

# No Ring covers these two namespaces.
- target: {kind: Deployment, name: external-secrets-kube-system}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: external-secrets-kube-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=kube-system}
- target: {kind: Deployment, name: external-secrets-signet-system}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: external-secrets-signet-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=signet-system}
- target: {kind: Deployment, name: "external-secrets-(kube|signet)-system"}
  patch: |
    # The sharded replicas stand by while anyone holds the election's Lease.
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-leader-election=false}
    # With a view of one namespace, these would mark cluster-wide objects as broken.
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-cluster-store-reconciler=false}
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --enable-cluster-external-secret-reconciler=false
