apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- service-monitor.yaml
- scraper.yaml
- alerts.yaml
labels:
- pairs:
    app.kubernetes.io/name: signet
configMapGenerator:
- name: signet-dashboard
  namespace: signet-system
  files: [signet.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
