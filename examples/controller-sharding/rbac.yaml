apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-example
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, patch]
