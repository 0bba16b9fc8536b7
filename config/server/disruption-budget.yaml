apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: signet-server
  namespace: signet-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: signet
      app.kubernetes.io/component: server
