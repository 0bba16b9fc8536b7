{{- if include "signet.ownsNamespace" . }}
{{- $level := ternary "privileged" .Values.namespace.podSecurity (.Values.hostNetwork | default false) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
