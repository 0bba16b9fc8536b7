# kustomization.yaml fills in their templates.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cert-manager-global, namespace: cert-manager}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: cert-manager-global}}
  template: {}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cert-manager-kube-system, namespace: cert-manager}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: cert-manager-kube-system}}
  template: {}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cert-manager-signet-system, namespace: cert-manager}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: cert-manager-signet-system}}
  template: {}
