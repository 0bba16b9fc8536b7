# Runs a stock kustomize-controller under the launcher. The Ring and its roles are left out on purpose:
# no Kustomization is reconciled without the Ring, so Flux could not put it back.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: kustomize-controller}
  path: deployment.yaml
# The last flag wins, so this turns the stock leader election off.
- target: {kind: Deployment, name: kustomize-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-leader-election=false}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--watch-label-selector={selector}"}
