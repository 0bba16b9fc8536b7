# Apply rbac.yaml and ring.yaml first. The Dockerfile beside this file builds the image.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mirror
  namespace: mirror-system
spec:
  replicas: 3
  # A new Pod has joined before an old one leaves, so a rollout moves each partition once.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: mirror
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mirror
    spec:
      serviceAccountName: mirror
      # Time to finish the running reconciles and leave the Ring.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: mirror
        image: localhost/mirror:dev
        imagePullPolicy: IfNotPresent
        args:
        - --health-probe-bind-address=:8081
        - --metrics-bind-address=:8080
        # Early failover needs the Pod's name, the default terminationMessagePath, and the Role below.
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        # A replica is ready once it has joined and can serve, whether or not it has a share yet.
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 20m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
# Lets the Signet server learn from the kubelet that a replica has died, and not wait for its Lease to run out.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: signet-optional-pods-mirror
  namespace: mirror-system
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: signet-optional-pods-mirror
  namespace: mirror-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: signet-optional-pods-mirror}
subjects:
- {kind: ServiceAccount, name: signet-server, namespace: signet-system}
