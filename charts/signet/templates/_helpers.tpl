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

{{/* Empty under `helm template`, where lookups find nothing and the cluster's APIs are unknown. */}}
{{- define "signet.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/*
The release takes a namespace only if --create-namespace is about to make it: one that exists may hold other Pods.
Helm makes it just before the release's objects, which only a server-side apply, Helm 4's default, can follow.
*/}}
{{- define "signet.ownsNamespace" -}}
{{- if and .Values.namespace.podSecurity (include "signet.seesCluster" .) }}
{{- with lookup "v1" "Namespace" "" .Release.Namespace }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "signet" }}true{{ end }}
{{- end }}
{{- else }}
{{- if semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A count from `kubectl scale` or an autoscaler stays until the value `replicas` changes. Applying another would conflict.
The annotation has the value of the last upgrade. A release without it is taken to have an unchanged value.
*/}}
{{- define "signet.replicas" -}}
{{- $replicas := int .Values.replicas }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace "signet-server" }}
{{- $scaled := false }}
{{- range .metadata.managedFields }}
{{- $scaled = or $scaled (eq (get . "subresource") "scale") }}
{{- end }}
{{- if and $scaled (eq $replicas (dig "metadata" "annotations" "signet.dev/chart-replicas" $replicas . | int)) }}
{{- $replicas = .spec.replicas }}
{{- end }}
{{- end }}
{{- $replicas }}
{{- end }}
