# The rights that a member of 72093d8 needs. A later member must get by with them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: member}
rules:
- {apiGroups: [signet.dev], resources: [rings], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps, secrets, serviceaccounts], verbs: [get, list, watch, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: member}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: member}
subjects:
- {kind: User, name: member}
