# Keeps a busy API server from starving the members' Lease renewals. The priority level is installed with Signet.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: signet-members-mirror
spec:
  priorityLevelConfiguration: {name: signet-leases}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: mirror-system, name: mirror}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: [mirror-system]
