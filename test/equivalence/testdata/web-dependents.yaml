apiVersion: v1
kind: ConfigMap
metadata: {name: web, labels: {app: web}}
data: {colour: red}
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {app: web}}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files, labels: {app: web}}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
