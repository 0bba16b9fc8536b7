# Gives all the Workflows of a namespace to one controller. Each name is the instanceID of a
# controller. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: argo-workflows
spec:
  members:
    type: Named
    label: workflows.argoproj.io/controller-instanceid
    names: [shard1, shard2]
  resources:
  - group: argoproj.io
    resource: workflows
    keyExpression: object.metadata.namespace
  - group: argoproj.io
    resource: cronworkflows
    keyExpression: object.metadata.namespace
  - group: argoproj.io
    resource: workflowtemplates
    keyExpression: object.metadata.namespace
  - group: argoproj.io
    resource: workfloweventbindings
    keyExpression: object.metadata.namespace
  # A controller sees these only if they carry its instanceID, so they move just ahead of their
  # Workflow. Pods that no Workflow owns never reach the webhook.
  - resource: pods
    owners: [{group: argoproj.io, resource: workflows}]
  - group: argoproj.io
    resource: workflowtaskresults
    owners: [{group: argoproj.io, resource: workflows}]
    whenUnowned: Root
    keyExpression: object.metadata.namespace
  - group: argoproj.io
    resource: workflowtasksets
    owners: [{group: argoproj.io, resource: workflows}]
    whenUnowned: Root
    keyExpression: object.metadata.namespace
  - group: argoproj.io
    resource: workflowartifactgctasks
    owners: [{group: argoproj.io, resource: workflows}]
    whenUnowned: Root
    keyExpression: object.metadata.namespace
