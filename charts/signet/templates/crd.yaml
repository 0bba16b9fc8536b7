{{- if .Values.crds.install }}
{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- $crd := .Files.Get "files/signet.dev_rings.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "signet.labels" . | fromYaml) }}
{{- $_ = set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{ toYaml $crd }}
{{- end }}
