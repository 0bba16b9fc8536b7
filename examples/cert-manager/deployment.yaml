apiVersion: apps/v1
kind: Deployment
metadata:
  name: cert-manager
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
      - name: cert-manager-controller
        command:
        - /signet/signet-run
        - --ring=cert-manager
        - --health-probe-bind-address=:9441
        - --
        - /app/cmd/controller/controller
        # cert-manager does not read $KUBECONFIG.
        - --kubeconfig={kubeconfig}
        volumeMounts: [{name: signet, mountPath: /signet, readOnly: true}]
        # The controller's own probes are down between children.
        ports: [{name: launcher, containerPort: 9441, protocol: TCP}]
        livenessProbe: {httpGet: {path: /healthz, port: launcher}}
        readinessProbe: {httpGet: {path: /readyz, port: launcher}, periodSeconds: 2}
