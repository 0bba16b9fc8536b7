{{- /* config/guard explains these policies. */}}
{{- if .Values.uninstallGuard.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: signet-installation
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: signet.dev/v1alpha1, kind: Ring}
  matchConstraints:
    resourceRules:
    - operations: [DELETE]
      apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      resources: [customresourcedefinitions]
      resourceNames: [rings.signet.dev]
    - operations: [DELETE]
      apiGroups: [""]
      apiVersions: ["*"]
      resources: [namespaces]
      resourceNames: ["{{ .Release.Namespace }}"]
    - operations: [DELETE]
      apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [services, serviceaccounts, deployments, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [signet-server, signet-server-resources, signet-webhook, signet-viewer, signet-member]
    - operations: [CREATE]
      apiGroups: [""]
      apiVersions: ["*"]
      resources: [configmaps]
      resourceNames: [signet-uninstall]
  matchConditions:
  - name: own-namespace
    expression: request.?namespace.orValue('') in ['', '{{ .Release.Namespace }}']
  validations:
  - expression: "!('signet.dev/unstamp' in params.metadata.?finalizers.orValue([]))"
    reason: Forbidden
    messageExpression: >-
      'Ring ' + params.metadata.name + ' still needs Signet. Run "kubectl delete rings --all", or
      "kubectl signet cleanup --all" if the server is down, and then repeat this command'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: signet-installation
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  policyName: signet-installation
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: signet-ring-roles
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: signet.dev/v1alpha1, kind: Ring}
  matchConstraints:
    objectSelector:
      matchLabels:
        signet.dev/aggregate-to-server: "true"
    resourceRules:
    - operations: [DELETE]
      apiGroups: [rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [clusterroles]
  variables:
  - name: needed
    expression: >-
      oldObject.metadata.name.startsWith('signet-ring-') ?
      oldObject.metadata.name == 'signet-ring-' + params.metadata.name :
      params.status.?resources.orValue([]).exists(stamped, oldObject.?rules.orValue([]).exists(rule,
      rule.?apiGroups.orValue([]).exists(group, group == '*' || group == stamped.?group.orValue('')) &&
      rule.?resources.orValue([]).exists(resource, resource == '*' || resource == stamped.resource)))
  validations:
  - expression: "!('signet.dev/unstamp' in params.metadata.?finalizers.orValue([]) && variables.needed)"
    reason: Forbidden
    messageExpression: >-
      'Signet needs this role to take the stamps of Ring ' + params.metadata.name + ' off. Run "kubectl delete ring ' +
      params.metadata.name + ' --ignore-not-found", and then repeat this command. If another role grants the same,
      remove the label signet.dev/aggregate-to-server from this one instead'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: signet-ring-roles
  labels:
    {{- include "signet.labels" . | nindent 4 }}
spec:
  policyName: signet-ring-roles
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- /* Whatever applies the output of `helm template` would create the hook at once, and be refused. */}}
{{- if include "signet.seesCluster" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: signet-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
