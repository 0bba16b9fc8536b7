# What the server needs for the Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-helm
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get, list, watch, patch]}
---
# What the launcher needs. A stock install gives its ServiceAccount more than this already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: signet-member-helm}
rules:
- {apiGroups: [signet.dev], resources: [rings], resourceNames: [helm], verbs: [list, watch]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: signet-member-helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-member-helm}
subjects: [{kind: ServiceAccount, namespace: flux-system, name: helm-controller}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-member-helm, namespace: flux-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-member-helm, namespace: flux-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-member-helm}
subjects: [{kind: ServiceAccount, namespace: flux-system, name: helm-controller}]
---
# Optional: the server fails over as soon as the kubelet reports a death. It can then read every Pod in flux-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: signet-optional-pods-helm, namespace: flux-system}
rules:
- {apiGroups: [""], resources: [pods], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: signet-optional-pods-helm, namespace: flux-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-optional-pods-helm}
subjects: [{kind: ServiceAccount, namespace: signet-system, name: signet-server}]
