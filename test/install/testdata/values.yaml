certificate: {existingSecret: our-serving}
webhook: {clientCAConfigMap: callers}
extraArgs: [--backfill-rate=50]
extraEnv: [{name: GOGC, value: "200"}]
imagePullSecrets: [{name: registry}]
priorityClassName: system-cluster-critical
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions: [{key: spot, operator: DoesNotExist}]
topologySpreadConstraints:
- {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {team: platform}}}
podDisruptionBudget: {maxUnavailable: 50%}
commonLabels: {team: platform}
podLabels: {team: platform}
podAnnotations: {example.com/note: pod}
serviceAccount:
  annotations: {example.com/note: account}
networkPolicy:
  enabled: true
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
