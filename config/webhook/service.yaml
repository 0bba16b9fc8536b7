apiVersion: v1
kind: Service
metadata:
  name: signet-webhook
  namespace: signet-system
spec:
  selector:
    app.kubernetes.io/name: signet
    app.kubernetes.io/component: server
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
