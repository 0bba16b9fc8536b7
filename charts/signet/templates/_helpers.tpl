{{/* Names do not include the release's: Rings are cluster-wide, so a cluster has one Signet. */}}

{{- define "signet.selector" -}}
app.kubernetes.io/name: signet
app.kubernetes.io/component: server
{{- end }}

{{- define "signet.labels" -}}
{{- $own := dict
  "app.kubernetes.io/name" "signet"
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") }}
{{- merge $own (omit (.Values.commonLabels | default dict) "app.kubernetes.io/component") | toYaml }}
{{- end }}

{{- define "signet.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "signet.secretName" -}}
{{ .Values.certificate.existingSecret | default "signet-webhook-tls" }}
{{- end }}
