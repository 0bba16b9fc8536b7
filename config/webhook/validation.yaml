# Checks Rings as they are applied. The server writes the configurations that stamp.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: signet
  annotations:
    cert-manager.io/inject-ca-from: signet-system/signet-webhook
webhooks:
- name: rings.signet.dev
  clientConfig:
    service: {namespace: signet-system, name: signet-webhook, path: /validate-ring}
  rules:
  - apiGroups: [signet.dev]
    apiVersions: [v1alpha1]
    resources: [rings]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: spec-changes
    expression: oldObject == null || object.spec != oldObject.spec
  # A Ring that gets past a server that is down is judged later, in its Ready condition.
  failurePolicy: Ignore
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
