{{- if .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: signet
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "signet.labels" . | fromYaml) .Values.monitoring.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: signet
      app.kubernetes.io/component: metrics
  endpoints:
  - port: metrics
    scheme: https
    interval: {{ .Values.monitoring.serviceMonitor.interval }}
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      serverName: signet-webhook.{{ .Release.Namespace }}.svc
      ca:
        secret:
          name: {{ include "signet.secretName" . }}
          key: ca.crt
{{- end }}
{{- if .Values.monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: signet
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "signet.labels" . | fromYaml) .Values.monitoring.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- (.Files.Get "files/alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: signet-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "signet.labels" . | fromYaml) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  signet.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
