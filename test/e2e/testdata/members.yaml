# The members get the Pod's name from the host name, and their revision from that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: members
  namespace: fleet
spec:
  replicas: 3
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
      containers:
      - name: member
        image: localhost/member:dev
        # The Lease is long, so that even on a slow machine an early failover cannot be mistaken for its end.
        args: [--ring=fleet, --lease-duration=90s]
        readinessProbe:
          httpGet: {path: /readyz, port: 8081}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
