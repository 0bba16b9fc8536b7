apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crd
- ../rbac
- ../server
- ../webhook
- ../guard
- ../flowcontrol
- ../certmanager
labels:
- pairs:
    app.kubernetes.io/name: signet
