apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: signet
  namespace: signet-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: signet
      app.kubernetes.io/component: metrics
  endpoints:
  - port: metrics
    scheme: https
    interval: 30s
    # Prometheus's own ServiceAccount, which needs the ClusterRole signet-metrics-reader.
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      # The one name that any certificate for the server must have.
      serverName: signet-webhook.signet-system.svc
      ca:
        secret: {name: signet-webhook-tls, key: ca.crt}
