apiVersion: v1
kind: Namespace
metadata:
  name: tasks
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-tasks
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [fragile.example.com]
  resources: [tasks]
  verbs: [get, list, watch, patch]
# The server reads the kubelet's reports of dead members from their Pods.
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
---
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: tasks
spec:
  members: {type: Leases, namespace: tasks}
  resources:
  - {group: fragile.example.com, resource: tasks}
