# Spreads Dask clusters over the replicas of Dask's operator. Apply rbac.yaml first, and delete it last.
# The operator finds a cluster's objects by name, so all four kinds have the cluster's name as their key.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: dask
spec:
  members: {type: Leases, namespace: dask-operator}
  resources:
  - group: kubernetes.dask.org
    resource: daskclusters
    keyExpression: object.metadata.namespace + '/' + object.metadata.name
  - group: kubernetes.dask.org
    resource: daskjobs
    keyExpression: object.metadata.namespace + '/' + object.metadata.name
  - group: kubernetes.dask.org
    resource: daskworkergroups
    version: v1
    keyExpression: object.metadata.namespace + '/' + object.spec.cluster
  - group: kubernetes.dask.org
    resource: daskautoscalers
    version: v1
    keyExpression: object.metadata.namespace + '/' + object.spec.cluster
  # The operator has handlers for a scheduler's Service and for a job's Pod, which must run in one replica.
  - resource: services
    owners: [{group: kubernetes.dask.org, resource: daskclusters}]
    whenUnowned: Hide
  # An autoscaler lists its scheduler's Pod, which a ReplicaSet owns.
  - resource: pods
    owners: [{group: kubernetes.dask.org, resource: daskjobs}]
    whenUnowned: Share
