# The controllers' own leader-election Leases, made ahead of them so that they carry the shard's label.
# The Ring's resources name their controllers by the component label.
# They have no spec: that is the controllers' to write. Without the annotation, kustomize-controller takes
# over the fields that were written under its own name, and empties its Lease when it applies this file.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: source-controller-leader-election
  namespace: flux-system
  labels: {app.kubernetes.io/component: source-controller}
  annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: kustomize-controller-leader-election
  namespace: flux-system
  labels: {app.kubernetes.io/component: kustomize-controller}
  annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: helm-controller-leader-election
  namespace: flux-system
  labels: {app.kubernetes.io/component: helm-controller}
  annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}
