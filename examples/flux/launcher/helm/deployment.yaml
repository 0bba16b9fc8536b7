apiVersion: apps/v1
kind: Deployment
metadata:
  name: helm-controller
spec:
  replicas: 2
  # A new Pod's child first runs when an old Pod has left. If it fails, the rollout stops there.
  minReadySeconds: 45
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    spec:
      # A Pod that is deleted waits this long for its running releases: the Ring's moveTimeout, and time to stop.
      terminationGracePeriodSeconds: 960
      volumes: [{name: signet, emptyDir: {}}]
      initContainers:
      - name: signet
        image: localhost/signet:dev
        command: [/signet-run, install, /signet]
        volumeMounts: [{name: signet, mountPath: /signet}]
        resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 128Mi}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        command:
        - /signet/signet-run
        - --ring=helm
        - --on-loss=restart # forget would lose the result of a release: see ../README.md
        - --child-metrics=:8080
        - --health-probe-bind-address=:9441
        - --
        - helm-controller
        volumeMounts: [{name: signet, mountPath: /signet, readOnly: true}]
        # The controller's own probes are down between children.
        ports: [{name: launcher, containerPort: 9441, protocol: TCP}]
        livenessProbe: {httpGet: {path: /healthz, port: launcher}}
        readinessProbe: {httpGet: {path: /readyz, port: launcher}, periodSeconds: 2}
