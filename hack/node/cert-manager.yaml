# hack/certmanager as a Pod: cert-manager's issuing and CA-injection controllers, without its webhook.
apiVersion: v1
kind: Namespace
metadata:
  name: cert-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cert-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: default, namespace: cert-manager}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cert-manager
  namespace: cert-manager
spec:
  selector:
    matchLabels: {app: cert-manager}
  template:
    metadata:
      labels: {app: cert-manager}
    spec:
      containers:
      - name: controllers
        image: localhost/cert-manager:dev
        # With an empty kubeconfig, it uses the Pod's ServiceAccount.
        args: [""]
        resources:
          requests: {cpu: 100m}
