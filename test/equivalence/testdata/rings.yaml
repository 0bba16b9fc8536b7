apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: workloads
  labels: {signet.dev/aggregate-to-server: "true"}
rules:
- apiGroups: ["", apps, batch]
  resources: [deployments, replicasets, statefulsets, controllerrevisions, cronjobs, jobs, pods, persistentvolumeclaims, services, configmaps]
  verbs: [get, list, watch, patch, delete]
- apiGroups: ["", apps, batch]
  resources: ["*/status"]
  verbs: [patch]
---
# What a workload controller makes follows its controller reference. The rest names its owner by a label.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: ignore}
spec:
  failurePolicy: Ignore
  namespaceSelector: {matchLabels: {test.example/scope: ignore}}
  resources:
  - {group: apps, resource: deployments, finalizer: {}, recordCreator: true}
  - {group: apps, resource: statefulsets, finalizer: {}, recordCreator: true}
  - {group: batch, resource: cronjobs, finalizer: {}, recordCreator: true}
  - group: batch
    resource: jobs
    finalizer: {}
    recordCreator: true
    whenUnowned: Root
    owners:
    - {group: batch, resource: cronjobs}
  - group: apps
    resource: replicasets
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments}
  - group: apps
    resource: controllerrevisions
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: statefulsets}
  - resource: pods
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: replicasets}
    - {group: apps, resource: statefulsets}
    - {group: batch, resource: jobs}
  - resource: persistentvolumeclaims
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
  - resource: services
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
  - resource: configmaps
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
    - {group: batch, resource: cronjobs, nameExpression: "object.metadata.labels['app']"}
    - {group: batch, resource: jobs, nameExpression: "object.metadata.labels['app']"}
---
# Here ReplicaSets, revisions and Pods name an owner too, so Signet and their controller both adopt orphans.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: fail}
spec:
  failurePolicy: Fail
  namespaceSelector: {matchLabels: {test.example/scope: fail}}
  resources:
  - {group: apps, resource: deployments, finalizer: {}, recordCreator: true}
  - {group: apps, resource: statefulsets, finalizer: {}, recordCreator: true}
  - {group: batch, resource: cronjobs, finalizer: {}, recordCreator: true}
  - group: batch
    resource: jobs
    finalizer: {}
    recordCreator: true
    whenUnowned: Root
    owners:
    - {group: batch, resource: cronjobs}
  - group: apps
    resource: replicasets
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
  - group: apps
    resource: controllerrevisions
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
  - resource: pods
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: replicasets}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
    - {group: batch, resource: jobs}
  - resource: persistentvolumeclaims
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
  - resource: services
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
  - resource: configmaps
    finalizer: {}
    recordCreator: true
    owners:
    - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
    - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
    - {group: batch, resource: cronjobs, nameExpression: "object.metadata.labels['app']"}
    - {group: batch, resource: jobs, nameExpression: "object.metadata.labels['app']"}
---
# Here Signet cannot delete a Deployment's Pods, so a claim that they mount cannot go before the Deployment.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: no-pods}
spec:
  namespaceSelector: {matchLabels: {test.example/scope: no-pods}}
  resources:
  - {group: apps, resource: deployments, finalizer: {}, recordCreator: true}
  - resource: persistentvolumeclaims
    owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
  - resource: services
    owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
  - resource: configmaps
    owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
