# Spreads Deployments, each with its ReplicaSets and Pods, over replicas of kube-controller-manager under the launcher.
# No other copy of the Deployment and ReplicaSet controllers may run, so this does not suit a managed cluster.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: workloads
spec:
  members: {type: Leases, namespace: default}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: workloads}
  resources:
  - {group: apps, resource: deployments}
  - {group: apps, resource: replicasets, whenUnowned: Root, owners: [{group: apps, resource: deployments}]}
  - {resource: pods, whenUnowned: Share, owners: [{group: apps, resource: replicasets}]}
