apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: signet-server
  namespace: signet-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: signet
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
  # No selector matches the API server on every cluster. Add a "from" if you know its addresses.
  - ports:
    - {port: webhook, protocol: TCP}
  - ports:
    - {port: metrics, protocol: TCP}
    from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
