apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crd
- ../rbac
- ../server
- ../webhook
- ../certmanager
labels:
- pairs:
    app.kubernetes.io/name: signet
