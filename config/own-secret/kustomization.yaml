# config/default without cert-manager. docs/install.md has the commands for the Secret and the caBundle.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../default
patches:
- target: {group: cert-manager.io}
  patch: '{$patch: delete, apiVersion: cert-manager.io/v1, kind: any, metadata: {name: any}}'
- target: {kind: ValidatingWebhookConfiguration}
  patch: |
    - {op: remove, path: /metadata/annotations/cert-manager.io~1inject-ca-from}
