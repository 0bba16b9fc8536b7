apiVersion: apps/v1
kind: Deployment
metadata:
  name: signet-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "signet.labels" . | nindent 4 }}
  annotations:
    signet.dev/chart-replicas: {{ .Values.replicas | int | quote }}
spec:
  replicas: {{ include "signet.replicas" . }}
  strategy:
    {{- if .Values.hostNetwork }}
    {{- /* An extra Pod would wait for good if every node has a replica, which holds the ports. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "signet.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "signet.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: signet-server
      terminationGracePeriodSeconds: 45
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
      {{- $own := dict "labelSelector" (dict "matchLabels" (include "signet.selector" $ | fromYaml)) }}
      {{- range . }}
      - {{ ternary . (merge (dict) . $own) (hasKey . "labelSelector") | toYaml | nindent 8 | trim }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
      - name: server
        image: {{ include "signet.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - --namespace=$(POD_NAMESPACE)
        - --webhook-bind-address=:{{ .Values.webhook.port }}
        - --webhook-cert-path=/etc/signet/certs
        - --metrics-bind-address=:{{ .Values.metrics.port }}
        - --health-probe-bind-address=:{{ .Values.probes.port }}
        {{- if .Values.webhook.clientCAConfigMap }}
        - --webhook-client-ca-file=/etc/signet/client-ca/ca.crt
        {{- end }}
        {{- with .Values.extraArgs }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ .Values.webhook.port }} }
        - {name: metrics, containerPort: {{ .Values.metrics.port }} }
        - {name: probes, containerPort: {{ .Values.probes.port }} }
        startupProbe:
          httpGet: {path: /healthz, port: probes}
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.securityContext }}
        securityContext:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        volumeMounts:
        - {name: certs, mountPath: /etc/signet/certs, readOnly: true}
        {{- if .Values.webhook.clientCAConfigMap }}
        - {name: client-ca, mountPath: /etc/signet/client-ca, readOnly: true}
        {{- end }}
      volumes:
      - name: certs
        secret:
          secretName: {{ include "signet.secretName" . }}
      {{- with .Values.webhook.clientCAConfigMap }}
      - name: client-ca
        configMap:
          name: {{ . }}
      {{- end }}
