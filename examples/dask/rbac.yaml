# What the server needs for the Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-dask
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- apiGroups: [kubernetes.dask.org]
  resources: [daskclusters, daskjobs, daskworkergroups, daskautoscalers]
  verbs: [get, list, watch, patch]
- {apiGroups: [""], resources: [services, pods], verbs: [get, list, watch, patch]}
---
# What the launcher needs, beyond the rights that Dask's chart gives its ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: signet-member-dask}
rules:
- {apiGroups: [signet.dev], resources: [rings], resourceNames: [dask], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: signet-member-dask}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-member-dask}
subjects: [{kind: ServiceAccount, namespace: dask-operator, name: dask-kubernetes-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-member-dask, namespace: dask-operator}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-member-dask, namespace: dask-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-member-dask}
subjects: [{kind: ServiceAccount, namespace: dask-operator, name: dask-kubernetes-operator}]
