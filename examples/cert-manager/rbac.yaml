# What the server needs for the Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-cert-manager
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [cert-manager.io], resources: [certificates, certificaterequests], verbs: [get, list, watch, patch]}
---
# What the launcher needs, beside the rights that a stock install gives its ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: signet-member-cert-manager}
rules:
- {apiGroups: [signet.dev], resources: [rings], resourceNames: [cert-manager], verbs: [list, watch]}
- {apiGroups: [cert-manager.io], resources: [certificates, certificaterequests], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: signet-member-cert-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-member-cert-manager}
subjects: [{kind: ServiceAccount, namespace: cert-manager, name: cert-manager}]
---
# This also lets cert-manager-global hold its election in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-member-cert-manager, namespace: cert-manager}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-member-cert-manager, namespace: cert-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-member-cert-manager}
subjects: [{kind: ServiceAccount, namespace: cert-manager, name: cert-manager}]
---
# Optional: the server fails over as soon as the kubelet reports a death. It can then read every Pod in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-optional-pods-cert-manager, namespace: cert-manager}
rules:
- {apiGroups: [""], resources: [pods], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-optional-pods-cert-manager, namespace: cert-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-optional-pods-cert-manager}
subjects: [{kind: ServiceAccount, namespace: signet-system, name: signet-server}]
