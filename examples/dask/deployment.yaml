apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-kubernetes-operator
spec:
  replicas: 2
  minReadySeconds: 45
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    spec:
      # Kopf prefers the in-cluster configuration, so the launcher puts the proxy's in its place.
      automountServiceAccountToken: false
      volumes:
      - {name: signet, emptyDir: {}}
      - {name: proxy-account, emptyDir: {medium: Memory}}
      # The operator's other client, kr8s, takes $KUBECONFIG and copies its certificate to a temporary file.
      - {name: tmp, emptyDir: {}}
      - name: real-account
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - configMap: {name: kube-root-ca.crt}
          - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
      initContainers:
      - name: signet
        image: localhost/signet:dev
        command: [/signet-run, install, /signet]
        volumeMounts: [{name: signet, mountPath: /signet}]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
      containers:
      - name: dask-kubernetes-operator
        command:
        - /signet/signet-run
        - --ring=dask
        - --service-account-dir=/var/run/signet
        - --child-service-account-dir=/var/run/secrets/kubernetes.io/serviceaccount
        - --health-probe-bind-address=:9441
        - --
        - kopf
        - run
        - --standalone
        - --module=dask_kubernetes.operator.controller
        volumeMounts:
        - {name: signet, mountPath: /signet, readOnly: true}
        - {name: proxy-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
        - {name: real-account, mountPath: /var/run/signet, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        # Kopf's own probe is down between children.
        livenessProbe: {httpGet: {path: /healthz, port: 9441}}
        readinessProbe: {httpGet: {path: /readyz, port: 9441}, periodSeconds: 2}
