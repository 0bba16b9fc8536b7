# Roles for others to bind. None is bound here. A sharded controller needs the first two, and get,
# list, watch and patch on its Ring's resources.
#
# For people, and for members, which read their table from the Ring. Use a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [signet.dev]
  resources: [rings]
  verbs: [get, list, watch]
# This Lease tells whether anybody is still writing the Rings' status.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [signet-leader]
  verbs: [get, list]
---
# For members. Use a RoleBinding in the Ring's members.namespace: bound cluster-wide, it would
# reach every leader election in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-member
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
---
# For a Prometheus that does not use config/monitoring. Use a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
