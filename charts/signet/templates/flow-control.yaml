{{- /* config/flowcontrol explains these objects. */}}
{{- if .Values.flowControl.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: signet-leases
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowControl.shares }}
    borrowingLimitPercent: 100
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: signet-leases
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: signet-leases}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: "{{ .Release.Namespace }}", name: signet-server}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: ["*"]
  {{- range .Values.flowControl.memberNamespaces }}
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: {{ quote . }}, name: "*"}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: [{{ quote . }}]
  {{- end }}
{{- end }}
