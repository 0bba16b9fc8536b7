replicas: 2

image:
  # There is no public image: build one with `make image` and push it to your registry.
  repository: localhost/signet
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  # The CRD is upgraded with the release, and kept when that is uninstalled.
  install: true

# By default cert-manager makes a CA for Signet alone, and a serving certificate from it.
certificate:
  # Your own issuer in place of that CA, such as {kind: ClusterIssuer, name: internal}. It must fill
  # in ca.crt.
  issuerRef: {}
  duration: 2160h
  renewBefore: 720h
  # Your own Secret in place of cert-manager, with tls.crt, tls.key and ca.crt, valid for
  # signet-webhook.<namespace>.svc.
  existingSecret: ""
  # That Secret's ca.crt, as PEM, for the webhook that validates Rings. Required with existingSecret.
  caBundle: ""

webhook:
  # A ConfigMap with a ca.crt. If set, callers of the webhook need a client certificate from that
  # CA. Give the API server one first: see docs/security.md.
  clientCAConfigMap: ""

# More flags for the server, such as --backfill-rate=50.
extraArgs: []
extraEnv: []

# GOMEMLIMIT follows the memory limit. A CPU limit would delay every write that the webhook sees.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
# A constraint without a labelSelector gets the server's.
topologySpreadConstraints:
- topologyKey: kubernetes.io/hostname
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  matchLabelKeys: [pod-template-hash]
- topologyKey: topology.kubernetes.io/zone
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  matchLabelKeys: [pod-template-hash]
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# For every object of the release.
commonLabels: {}
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

networkPolicy:
  enabled: false
  # Who may call each port. An empty list allows everyone.
  webhookFrom: []
  metricsFrom:
  - namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: monitoring

# The first two need the Prometheus Operator. The labels are those by which your Prometheus or
# Grafana selects.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
