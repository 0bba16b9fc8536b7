# Spreads Kustomizations over the replicas of kustomize-controller. Apply rbac.yaml first, and delete it last.
# Sources are not listed: every replica must see them all.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: kustomize
spec:
  members: {type: Leases, namespace: flux-system}
  resources:
  - group: kustomize.toolkit.fluxcd.io
    resource: kustomizations
    version: v1
    keyExpression: object.metadata.namespace + '/' + object.metadata.name
