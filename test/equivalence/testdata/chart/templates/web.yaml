apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeName: node
      containers: [{name: main, image: "web:{{ .Values.tag }}"}]
      volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {app: web}}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web, labels: {app: web}}
data: {tag: "{{ .Values.tag }}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: files
  labels: {app: web}
  annotations: {helm.sh/resource-policy: keep}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra, labels: {app: web}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: extra-kept
  labels: {app: web}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
