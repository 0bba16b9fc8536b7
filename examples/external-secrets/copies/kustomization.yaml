# Copies the stock Deployment's Pods, with all of your settings, before the component above patches it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [deployments.yaml]
replacements:
- source: {kind: Deployment, name: external-secrets, fieldPath: spec.template}
  targets:
  - {select: {kind: Deployment, name: external-secrets-pushes}, fieldPaths: [spec.template]}
  - {select: {kind: Deployment, name: external-secrets-kube-system}, fieldPaths: [spec.template]}
  - {select: {kind: Deployment, name: external-secrets-signet-system}, fieldPaths: [spec.template]}
