apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-shop
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, patch]
- apiGroups: [apps]
  resources: [deployments/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [services/status]
  verbs: [patch]
