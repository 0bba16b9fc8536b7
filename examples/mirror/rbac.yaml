# What the Signet server needs for this Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-mirror
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, patch]
---
# What the controller needs.
apiVersion: v1
kind: Namespace
metadata:
  name: mirror-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mirror
  namespace: mirror-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror
rules:
- apiGroups: [signet.dev]
  resources: [rings]
  resourceNames: [mirror]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, patch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror}
subjects:
- {kind: ServiceAccount, name: mirror, namespace: mirror-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mirror
  namespace: mirror-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mirror
  namespace: mirror-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mirror}
subjects:
- {kind: ServiceAccount, name: mirror, namespace: mirror-system}
