# An upgrade keeps a count that `kubectl scale` or an autoscaler has set. To override that, change
# this value and pass --force-conflicts.
replicas: 2

image:
  # In a release's chart, this is the IMAGE_REPOSITORY that `make release` was given.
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

namespace:
  # The Pod Security level of a namespace that Helm 4 makes for --create-namespace; with hostNetwork
  # it is privileged. One that exists is left alone. Set "" if you pass --server-side=false.
  podSecurity: restricted

uninstallGuard:
  # Admission policies that refuse to delete the server, its namespace, the CRD or a Ring's
  # ClusterRole while a Ring needs it.
  enabled: true

# A priority level in the API server for Lease renewals, so that other load cannot starve them.
flowControl:
  enabled: true
  # The built-in levels have 245 in all.
  shares: 5
  # The members.namespace of your Rings. The ServiceAccounts there get the level for the Leases there.
  memberNamespaces: []

# By default cert-manager makes a 10-year CA for Signet alone, and a serving certificate from it.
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
  # Upgrade the release when it changes, or Rings go unvalidated.
  caBundle: ""

# For a control plane that cannot reach Pods, as on EKS with another CNI. Each replica then needs a
# node of its own with the three ports free, and no NetworkPolicy applies. A rollout stops a replica
# before it starts one, so run at least two.
hostNetwork: false

webhook:
  # The API server must reach this port of the Pods. A private GKE cluster's firewall admits 10250.
  port: 9443
  # A ConfigMap with a ca.crt. If set, callers of the webhook need a client certificate from that
  # CA. Give the API server one first: see docs/concepts/security.md. Any certificate from that CA is
  # accepted, so use one of its own. The server reads it once, at start.
  clientCAConfigMap: ""
metrics:
  port: 8443
probes:
  port: 8081

# More flags for the server, such as --backfill-rate=50.
extraArgs: []
extraEnv: []

# GOMEMLIMIT follows the memory limit. A CPU limit would delay every write that the webhook sees.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# Set this if a Ring has failurePolicy: Fail or guards, so that the server is not evicted ahead of the
# workloads that need it.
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
  # It comes with a ServiceAccount that may only get /metrics, and a Secret with its token.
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
