apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- policy.yaml
labels:
- pairs:
    app.kubernetes.io/name: signet
