# What the Signet server needs for this Ring. The demo's launchers run as its administrator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-workloads
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
