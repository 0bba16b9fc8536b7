# Runs a stock kustomize-controller under the launcher. The Ring and its roles are left out on purpose:
# no Kustomization is reconciled without the Ring, so Flux could not put it back.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: kustomize-controller}
  path: deployment.yaml
