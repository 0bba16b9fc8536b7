apiVersion: v1
kind: Service
metadata:
  name: signet-metrics
  namespace: signet-system
  labels:
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: signet
    app.kubernetes.io/component: server
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
