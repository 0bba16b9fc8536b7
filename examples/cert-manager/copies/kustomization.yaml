# Copies the stock Deployment's Pods, with all of your settings, before the component above patches it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [deployments.yaml]
replacements:
- source: {kind: Deployment, name: cert-manager, fieldPath: spec.template}
  targets:
  - {select: {kind: Deployment, name: cert-manager-global}, fieldPaths: [spec.template]}
  - {select: {kind: Deployment, name: cert-manager-kube-system}, fieldPaths: [spec.template]}
  - {select: {kind: Deployment, name: cert-manager-signet-system}, fieldPaths: [spec.template]}
