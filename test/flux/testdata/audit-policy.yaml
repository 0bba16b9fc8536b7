apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  verbs: [delete, deletecollection]
- level: Metadata
  verbs: [patch]
  namespaces: [apps]
  resources: [{group: "", resources: [configmaps]}]
