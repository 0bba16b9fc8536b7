apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
  annotations: {example.com/team: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeName: node
      containers: [{name: main, image: "web:1"}]
      volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
