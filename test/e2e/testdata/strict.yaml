apiVersion: v1
kind: Namespace
metadata:
  name: strict
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-strict
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch]
---
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: strict
spec:
  failurePolicy: Fail
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: strict
  resources:
  - resource: configmaps
