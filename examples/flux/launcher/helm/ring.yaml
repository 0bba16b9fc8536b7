# Spreads HelmReleases over the replicas of helm-controller. Apply rbac.yaml first, and delete it last.
# HelmCharts are not listed: they have no owner reference, and every replica must see them all.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: helm
spec:
  members:
    type: Leases
    namespace: flux-system
    # A move aborts the releases that are still running after this long.
    moveTimeout: 15m
  resources:
  - group: helm.toolkit.fluxcd.io
    resource: helmreleases
    version: v2
    keyExpression: object.metadata.namespace + '/' + object.metadata.name
