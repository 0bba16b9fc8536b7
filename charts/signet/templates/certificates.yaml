{{- if not .Values.certificate.existingSecret }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: signet-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  secretName: signet-webhook-tls
  dnsNames:
  - signet-webhook.{{ .Release.Namespace }}.svc
  - signet-metrics.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  duration: {{ .Values.certificate.duration }}
  renewBefore: {{ .Values.certificate.renewBefore }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certificate.issuerRef | default (dict "group" "cert-manager.io" "kind" "Issuer" "name" "signet-ca") | toYaml | nindent 4 }}
{{- if not .Values.certificate.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: signet-selfsigned
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: signet-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: signet-ca
  secretName: signet-ca
  duration: 87600h # 10 years
  renewBefore: 8760h # 1 year
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: signet-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: signet-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  ca: {secretName: signet-ca}
{{- end }}
{{- end }}
