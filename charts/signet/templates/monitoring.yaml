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
    authorization:
      credentials: {name: signet-scraper, key: token}
    tlsConfig:
      serverName: signet-webhook.{{ .Release.Namespace }}.svc
      ca:
        secret:
          name: {{ include "signet.secretName" . }}
          key: ca.crt
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: signet-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: signet-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: signet-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: signet-scraper
  labels:
    {{- include "signet.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: signet-metrics-reader}
subjects:
- {kind: ServiceAccount, name: signet-scraper, namespace: "{{ .Release.Namespace }}"}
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
