apiVersion: v1
kind: ServiceAccount
metadata:
  name: signet-server
  namespace: signet-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-server
rules:
- apiGroups: [signet.dev]
  resources: [rings]
  verbs: [get, list, watch, patch]
- apiGroups: [signet.dev]
  resources: [rings/status]
  verbs: [patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [get, list, watch, create, update, delete]
# To tell whether a patch of an object could change more than its stamps.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Members keep their Leases in a namespace that each Ring names.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, update, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# For the metrics endpoint, which checks its callers.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-server}
subjects:
- {kind: ServiceAccount, name: signet-server, namespace: signet-system}
---
# Holds the rights on each Ring's resources, which users grant with a labelled ClusterRole.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-server-resources
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      signet.dev/aggregate-to-server: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-server-resources
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-server-resources}
subjects:
- {kind: ServiceAccount, name: signet-server, namespace: signet-system}
---
# Leader election, and the server's own membership of Builtin rings. A Pod's status tells when a replica has died.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: signet-server
  namespace: signet-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: signet-server
  namespace: signet-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-server}
subjects:
- {kind: ServiceAccount, name: signet-server, namespace: signet-system}
