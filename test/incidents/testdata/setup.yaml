# A namespace for each Ring, and the rights of the server and of the members.
apiVersion: v1
kind: Namespace
metadata: {name: leases}
---
apiVersion: v1
kind: Namespace
metadata: {name: builtin}
---
apiVersion: v1
kind: Namespace
metadata: {name: launched}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: incidents-server
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, patch, delete]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: member, namespace: leases}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: incidents-member}
rules:
- {apiGroups: [signet.dev], resources: [rings], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: incidents-member}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: incidents-member}
subjects:
- {kind: ServiceAccount, name: member, namespace: leases}
