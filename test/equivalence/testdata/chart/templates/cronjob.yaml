apiVersion: batch/v1
kind: CronJob
metadata: {name: rare}
spec:
  schedule: "0 0 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "rare:{{ .Values.tag }}"}]
