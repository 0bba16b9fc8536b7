# The server needs a Ring's ClusterRole to take that Ring's stamps off, so the role must outlast the Ring.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: signet-ring-roles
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
  # A role named signet-ring-<ring> is that Ring's alone. Any other may be needed by each Ring whose resources it grants.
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
spec:
  policyName: signet-ring-roles
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
