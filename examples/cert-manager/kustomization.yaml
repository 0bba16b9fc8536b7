# Splits a stock cert-manager controller into sharded replicas and three unsharded Deployments. README.md says why.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [copies]
patches:
- target: {kind: Deployment, name: cert-manager}
  path: deployment.yaml
- target: {kind: Deployment, name: cert-manager}
  patch: |
    - {op: add, path: /spec/replicas, value: 2}
    # A new Pod's child first runs when an old Pod has left. If it fails, the rollout stops there.
    - {op: add, path: /spec/minReadySeconds, value: 45}
    - {op: add, path: /spec/strategy, value: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}

# These controllers need to see only one Certificate's family. The flag --controllers adds up.
- target: {kind: Deployment, name: "cert-manager(-kube-system|-signet-system)?"}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-trigger}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-key-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-request-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-issuing}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-readiness}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates-revision-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificaterequests-approver}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificaterequests-issuer-ca}
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --controllers=certificaterequests-issuer-selfsigned
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificaterequests-issuer-vault}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificaterequests-issuer-venafi}
    # Otherwise its controllers would start whatever the list says.
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-gateway-api=false}

# All other controllers run here.
- target: {kind: Deployment, name: cert-manager-global}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: cert-manager-global}
    # The sharded replicas stand by while anyone holds the stock election's Lease.
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --leader-election-namespace=cert-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--controllers=*"}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-trigger}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-key-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-request-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-issuing}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-readiness}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificates-revision-manager}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificaterequests-approver}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificaterequests-issuer-ca}
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --controllers=-certificaterequests-issuer-selfsigned
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificaterequests-issuer-vault}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-certificaterequests-issuer-venafi}

# No Ring covers these two namespaces, and Signet's own certificates are in one.
- target: {kind: Deployment, name: cert-manager-kube-system}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: cert-manager-kube-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=kube-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --leader-elect=false}
- target: {kind: Deployment, name: cert-manager-signet-system}
  patch: |
    - {op: add, path: /spec/template/metadata/labels/app.kubernetes.io~1name, value: cert-manager-signet-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=signet-system}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --leader-elect=false}
