# The identity with which Prometheus scrapes. It may only get /metrics. Its token is in a Secret, because a
# Prometheus Operator may refuse a ServiceMonitor that names a file, as OpenShift's does.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: signet-scraper
  namespace: signet-system
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: signet-scraper
  namespace: signet-system
  annotations:
    kubernetes.io/service-account.name: signet-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-metrics-reader}
subjects:
- {kind: ServiceAccount, name: signet-scraper, namespace: signet-system}
