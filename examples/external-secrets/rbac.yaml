# What the server needs for the Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-external-secrets
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- apiGroups: [external-secrets.io]
  resources: [clusterexternalsecrets, externalsecrets]
  verbs: [get, list, watch, patch]
- {apiGroups: [generators.external-secrets.io], resources: [generatorstates], verbs: [get, list, watch, patch]}
---
# What the launcher needs, beside the rights that a stock install gives its ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: signet-member-external-secrets}
rules:
- {apiGroups: [signet.dev], resources: [rings], resourceNames: [external-secrets], verbs: [list, watch]}
- apiGroups: [external-secrets.io]
  resources: [clusterexternalsecrets, externalsecrets]
  verbs: [get, list, watch, patch]
- {apiGroups: [generators.external-secrets.io], resources: [generatorstates], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: signet-member-external-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-member-external-secrets}
subjects: [{kind: ServiceAccount, namespace: external-secrets, name: external-secrets}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-member-external-secrets, namespace: external-secrets}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-member-external-secrets, namespace: external-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-member-external-secrets}
subjects: [{kind: ServiceAccount, namespace: external-secrets, name: external-secrets}]
---
# Optional: the server fails over as soon as the kubelet reports a death. It can then read every Pod in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-optional-pods-external-secrets, namespace: external-secrets}
rules:
- {apiGroups: [""], resources: [pods], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-optional-pods-external-secrets, namespace: external-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-optional-pods-external-secrets}
subjects: [{kind: ServiceAccount, namespace: signet-system, name: signet-server}]
