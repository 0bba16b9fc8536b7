# What the Signet server needs for this Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-accounts
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [""]
  resources: [serviceaccounts, configmaps]
  verbs: [get, list, watch, patch]
---
# What the controller needs.
apiVersion: v1
kind: Namespace
metadata:
  name: accounts-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: accounts
  namespace: accounts-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: accounts
rules:
- apiGroups: [signet.dev]
  resources: [rings]
  resourceNames: [accounts]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: accounts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: accounts}
subjects:
- {kind: ServiceAccount, name: accounts, namespace: accounts-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: accounts
  namespace: accounts-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: accounts
  namespace: accounts-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: accounts}
subjects:
- {kind: ServiceAccount, name: accounts, namespace: accounts-system}
