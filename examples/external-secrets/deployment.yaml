apiVersion: apps/v1
kind: Deployment
metadata:
  name: external-secrets
spec:
  template:
    spec:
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
      - name: external-secrets
        command:
        - /signet/signet-run
        - --ring=external-secrets
        - --on-loss=forget
        - --child-metrics=:8080
        - --health-probe-bind-address=:9441
        - --
        - /bin/external-secrets
        volumeMounts: [{name: signet, mountPath: /signet, readOnly: true}]
        # The controller's own probes are down between children.
        ports: [{name: launcher, containerPort: 9441, protocol: TCP}]
        livenessProbe: {httpGet: {path: /healthz, port: launcher}}
        readinessProbe: {httpGet: {path: /readyz, port: launcher}, periodSeconds: 2}
