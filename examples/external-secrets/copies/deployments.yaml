# kustomization.yaml fills in their templates.
apiVersion: apps/v1
kind: Deployment
metadata: {name: external-secrets-pushes, namespace: external-secrets}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: external-secrets-pushes}}
  template: {}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: external-secrets-kube-system, namespace: external-secrets}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: external-secrets-kube-system}}
  template: {}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: external-secrets-signet-system, namespace: external-secrets}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: external-secrets-signet-system}}
  template: {}
