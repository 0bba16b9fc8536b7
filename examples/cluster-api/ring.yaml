# Gives all the Cluster API objects of a namespace to one set of controllers. Each name is the
# --watch-filter of such a set. Apply rbac.yaml first, and delete it last.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: cluster-api
spec:
  members:
    type: Named
    label: cluster.x-k8s.io/watch-filter
    names: [shard1, shard2]
  # Add the resources of your infrastructure provider in the same form, here and in rbac.yaml.
  resources:
  - group: cluster.x-k8s.io
    resource: clusterclasses
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: clusters
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: machinedeployments
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: machinesets
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: machines
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: machinepools
    keyExpression: object.metadata.namespace
  - group: cluster.x-k8s.io
    resource: machinehealthchecks
    keyExpression: object.metadata.namespace
  - group: controlplane.cluster.x-k8s.io
    resource: kubeadmcontrolplanes
    keyExpression: object.metadata.namespace
  - group: bootstrap.cluster.x-k8s.io
    resource: kubeadmconfigs
    keyExpression: object.metadata.namespace
  - group: addons.cluster.x-k8s.io
    resource: clusterresourcesets
    keyExpression: object.metadata.namespace
  - group: addons.cluster.x-k8s.io
    resource: clusterresourcesetbindings
    keyExpression: object.metadata.namespace
  # A ClusterResourceSet notices an edit of its ConfigMap only if that has the label. ConfigMaps
  # that no set owns never reach the webhook.
  - resource: configmaps
    owners: [{group: addons.cluster.x-k8s.io, resource: clusterresourcesets}]
  # These have no namespace. Each goes to one shard, which discovers the extension's handlers.
  - group: runtime.cluster.x-k8s.io
    resource: extensionconfigs
