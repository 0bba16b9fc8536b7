{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: signet-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "signet.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports:
    - {port: webhook, protocol: TCP}
    {{- with .Values.networkPolicy.webhookFrom }}
    from:
      {{- toYaml . | nindent 4 }}
    {{- end }}
  - ports:
    - {port: metrics, protocol: TCP}
    {{- with .Values.networkPolicy.metricsFrom }}
    from:
      {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
