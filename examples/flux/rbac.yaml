apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-flux
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [source.toolkit.fluxcd.io]
  resources:
  - gitrepositories
  - ocirepositories
  - helmrepositories
  - buckets
  - helmcharts
  verbs: [get, list, watch, patch]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get, list, watch, patch]
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get, list, watch, patch]
