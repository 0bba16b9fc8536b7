apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-argo-workflows
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [argoproj.io]
  resources:
  - workflows
  - cronworkflows
  - workflowtemplates
  - workfloweventbindings
  - workflowtaskresults
  - workflowtasksets
  - workflowartifactgctasks
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
