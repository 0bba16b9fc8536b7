# Gives each ConfigMap and Service an owner, the Deployment that its app label names, and deletes
# them before that Deployment. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: shop
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: shop
  resources:
  - group: apps
    resource: deployments
    finalizer: {timeout: 5m}
    recordCreator: true
  - resource: configmaps
    owners:
    - group: apps
      resource: deployments
      nameExpression: object.metadata.labels['app']
  - resource: services
    owners:
    - group: apps
      resource: deployments
      nameExpression: object.metadata.labels['app']
