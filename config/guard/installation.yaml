# Only the server takes a Ring's stamps off, so removing it or the CRD first leaves deletions hanging. The API server
# evaluates this policy once for each Ring, and needs no running Signet for it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: signet-installation
spec:
  # Without the CRD the policy cannot be evaluated, and there is no Ring to protect.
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
      resourceNames: [signet-system]
    - operations: [DELETE]
      apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [services, serviceaccounts, deployments, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [signet-server, signet-server-resources, signet-webhook, signet-viewer, signet-member]
    # The chart's pre-delete hook. Refusing it stops Helm before anything is deleted.
    - operations: [CREATE]
      apiGroups: [""]
      apiVersions: ["*"]
      resources: [configmaps]
      resourceNames: [signet-uninstall]
  matchConditions:
  - name: own-namespace
    expression: request.?namespace.orValue('') in ['', 'signet-system']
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
spec:
  policyName: signet-installation
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
