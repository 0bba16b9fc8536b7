# What the Signet server needs for this Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-ledger
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [ledger.example.com]
  resources: [ledgers, entries]
  verbs: [get, list, watch, patch]
# OwnerReferencesPermissionEnforcement asks this of whoever adds an owner to an existing object.
- apiGroups: [ledger.example.com]
  resources: [entries]
  verbs: [delete]
---
# What the operator needs.
apiVersion: v1
kind: Namespace
metadata:
  name: ledger-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ledger
  namespace: ledger-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ledger
rules:
- apiGroups: [signet.dev]
  resources: [rings]
  resourceNames: [ledger]
  verbs: [list, watch]
- apiGroups: [ledger.example.com]
  resources: [ledgers, entries]
  verbs: [get, list, watch, patch]
- apiGroups: [ledger.example.com]
  resources: [ledgers/status, entries/status]
  verbs: [patch]
# Optional: for an Event when the actuator fails.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ledger
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ledger}
subjects:
- {kind: ServiceAccount, name: ledger, namespace: ledger-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ledger
  namespace: ledger-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ledger
  namespace: ledger-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ledger}
subjects:
- {kind: ServiceAccount, name: ledger, namespace: ledger-system}
