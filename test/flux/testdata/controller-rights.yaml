# What the controllers need for the tests' own objects. A stock install makes them administrators, which would hide a
# right on Rings or Leases that a recipe lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: flux-controllers}
rules:
- apiGroups: ["", apps, events.k8s.io, source.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io]
  resources: ["*"]
  verbs: ["*"]
# A controller limits its own requests unless it finds here that the API server does.
- {nonResourceURLs: [/livez/ping], verbs: [head]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flux-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flux-controllers}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:flux-system"}]
