# Runs the operator of Dask's chart under the launcher. Apply rbac.yaml and ring.yaml first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, labelSelector: app.kubernetes.io/name=dask-kubernetes-operator}
  path: deployment.yaml
