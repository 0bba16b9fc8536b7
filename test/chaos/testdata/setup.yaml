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
  name: chaos-server
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [apps], resources: [deployments, deployments/status], verbs: [get, list, watch, patch]}
# So that the server itself has to judge a dependent's second owner.
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: chaos-member}
rules:
- {apiGroups: [signet.dev], resources: [rings], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, watch, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: chaos-member}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chaos-member}
subjects:
- {kind: Group, name: "system:serviceaccounts:leases"}
- {kind: Group, name: "system:serviceaccounts:launched"}
---
# Each member has a binding of its own to this, which a fault deletes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: chaos-list}
rules:
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [list]}
