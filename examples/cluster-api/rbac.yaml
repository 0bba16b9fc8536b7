apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: signet-ring-cluster-api
  labels:
    signet.dev/aggregate-to-server: "true"
rules:
- apiGroups: [cluster.x-k8s.io]
  resources:
  - clusterclasses
  - clusters
  - machinedeployments
  - machinesets
  - machines
  - machinepools
  - machinehealthchecks
  verbs: [get, list, watch, patch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kubeadmcontrolplanes]
  verbs: [get, list, watch, patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [kubeadmconfigs]
  verbs: [get, list, watch, patch]
- apiGroups: [addons.cluster.x-k8s.io]
  resources: [clusterresourcesets, clusterresourcesetbindings]
  verbs: [get, list, watch, patch]
- apiGroups: [runtime.cluster.x-k8s.io]
  resources: [extensionconfigs]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch]
