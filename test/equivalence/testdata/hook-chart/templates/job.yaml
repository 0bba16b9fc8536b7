# Helm deletes the last run's Job just before it creates the next.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "post-install,pre-upgrade"}
spec:
  template:
    spec:
      nodeName: node
      restartPolicy: Never
      containers: [{name: main, image: "migrate:{{ .Release.Revision }}"}]
