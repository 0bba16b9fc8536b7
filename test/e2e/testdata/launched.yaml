apiVersion: apps/v1
kind: Deployment
metadata:
  name: members
  namespace: fleet
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: members}
  template:
    metadata:
      labels: {app: members}
    spec:
      serviceAccountName: member
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
      - {name: signet, emptyDir: {}}
      initContainers:
      - name: signet-run
        image: localhost/signet:dev
        command: [/signet-run, install, /signet]
        volumeMounts:
        - {name: signet, mountPath: /signet}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      containers:
      - name: member
        image: localhost/member:dev
        command: [/signet/signet-run, --ring=fleet, --health-probe-bind-address=:8082, --child-metrics=localhost:8080,
          # With busy objects the child is seldom idle.
          --idle-timeout=2s, --]
        args: [/bin/member, "--selector={selector}"]
        volumeMounts:
        - {name: signet, mountPath: /signet, readOnly: true}
        readinessProbe:
          httpGet: {path: /readyz, port: 8082}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {memory: 128Mi}
        securityContext:
          # Not the user that copied the launcher.
          runAsUser: 1000
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
