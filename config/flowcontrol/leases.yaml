# Lease renewals get seats of their own in the API server. Otherwise they queue with every ServiceAccount's requests,
# and a busy API server makes healthy members stop. The built-in level leader-election is not used, so that members
# cannot crowd out the scheduler and the controller manager.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: signet-leases
spec:
  type: Limited
  limited:
    # 2% of the seats beside the built-in levels, and at most as many again while those are idle.
    nominalConcurrencyShares: 5
    borrowingLimitPercent: 100
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
# For the server. Members need a FlowSchema of their own, such as examples/mirror/flow-schema.yaml.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: signet-leases
spec:
  priorityLevelConfiguration: {name: signet-leases}
  # After the built-in schemas for Kubernetes' own components, and before service-accounts.
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: signet-system, name: signet-server}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: ["*"]
