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
    authorization:
      credentials: {name: signet-scraper, key: token}
    tlsConfig:
      # The one name that any certificate for the server must have.
      serverName: signet-webhook.signet-system.svc
      ca:
        secret: {name: signet-webhook-tls, key: ca.crt}
