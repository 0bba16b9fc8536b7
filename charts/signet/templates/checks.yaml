{{- /* Mistakes that the schema cannot see. Each message says what to do. */}}

{{- if and .Values.certificate.existingSecret .Values.certificate.issuerRef }}
{{- fail "set certificate.existingSecret or certificate.issuerRef, not both" }}
{{- end }}

{{- $ports := list (int .Values.webhook.port) (int .Values.metrics.port) (int .Values.probes.port) }}
{{- if ne (len (uniq $ports)) 3 }}
{{- fail "webhook.port, metrics.port and probes.port must all differ" }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 $ports) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another" }}
{{- end }}
{{- if and .Values.hostNetwork .Values.networkPolicy.enabled }}
{{- fail "a NetworkPolicy does not protect a Pod with hostNetwork: set networkPolicy.enabled=false, and use the nodes' firewall" }}
{{- end }}

{{- if include "signet.seesCluster" . }}

{{- if not (or .Values.certificate.existingSecret (.Capabilities.APIVersions.Has "cert-manager.io/v1")) }}
{{- fail "cert-manager is not installed. Install it from https://cert-manager.io, or bring a Secret: --set certificate.existingSecret=NAME --set-file certificate.caBundle=ca.crt. docs/install.md has the commands" }}
{{- end }}

{{- range list "serviceMonitor" "alerts" }}
{{- if and (get $.Values.monitoring .).enabled (not ($.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}
{{- fail (printf "the Prometheus Operator is not installed. Install it, or set monitoring.%s.enabled=false" .) }}
{{- end }}
{{- end }}

{{- if dig "metadata" "deletionTimestamp" "" (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "rings.signet.dev") }}
{{- fail "the CRD rings.signet.dev is being deleted, and would vanish from under this release. Run 'kubectl signet cleanup --all' and 'kubectl wait --for=delete crd/rings.signet.dev', and then repeat this command" }}
{{- end }}

{{- $level := dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "privileged" (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- if and .Values.hostNetwork (ne $level "privileged") (not (include "signet.ownsNamespace" .)) }}
{{- fail (printf "the namespace's Pod Security level, %s, forbids hostNetwork. Run 'kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged'" $level .Release.Namespace) }}
{{- end }}

{{- end }}
