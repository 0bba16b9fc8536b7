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
  # ClusterWorkflowTemplates are left out on purpose: see the README.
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
  # Workflow. Pods with neither owner never reach the webhook.
  - resource: pods
    owners:
    - {group: argoproj.io, resource: workflows}
    # The Pod that deletes artifacts belongs to its tasks, and Argo does not label it or them.
    - {group: argoproj.io, resource: workflowartifactgctasks}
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
