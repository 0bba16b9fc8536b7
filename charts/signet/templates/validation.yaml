apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: signet
  labels:
    {{- include "signet.labels" . | nindent 4 }}
  {{- if not .Values.certificate.existingSecret }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/signet-webhook
  {{- end }}
webhooks:
- name: rings.signet.dev
  clientConfig:
    service: {namespace: "{{ .Release.Namespace }}", name: signet-webhook, path: /validate-ring}
    {{- if .Values.certificate.existingSecret }}
    caBundle: {{ required "certificate.existingSecret needs certificate.caBundle: pass --set-file certificate.caBundle=ca.crt" .Values.certificate.caBundle | b64enc }}
    {{- end }}
  rules:
  - apiGroups: [signet.dev]
    apiVersions: [v1alpha1]
    resources: [rings]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: spec-changes
    expression: oldObject == null || object.spec != oldObject.spec
  failurePolicy: Ignore
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
