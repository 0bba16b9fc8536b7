apiVersion: batch/v1
kind: CronJob
metadata: {name: rare}
spec:
  schedule: "0 0 29 2 *" # It runs only when a test makes it.
  timeZone: Etc/UTC
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      template:
        spec:
          nodeName: node
          restartPolicy: Never
          containers: [{name: main, image: "rare:1"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rare, labels: {app: rare}}
