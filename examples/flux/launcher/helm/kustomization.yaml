# Runs a stock helm-controller under the launcher. Apply rbac.yaml and ring.yaml first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: helm-controller}
  path: deployment.yaml
