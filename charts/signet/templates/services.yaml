apiVersion: v1
kind: Service
metadata:
  name: signet-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "signet.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: signet-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    {{- include "signet.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
