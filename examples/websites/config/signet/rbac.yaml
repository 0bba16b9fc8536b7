# What the Signet server needs for this Ring.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-websites
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [web.example.com], resources: [websites], verbs: [get, list, watch, patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
