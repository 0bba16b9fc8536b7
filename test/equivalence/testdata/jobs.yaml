# A Job with no labels takes those of its template, including the ones that the API server adds.
apiVersion: batch/v1
kind: Job
metadata: {name: no-labels}
spec:
  suspend: false
  template:
    spec:
      nodeName: node
      restartPolicy: Never
      containers: [{name: main, image: "report:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: template-labels}
spec:
  suspend: false
  template:
    metadata: {labels: {app: template-labels}}
    spec:
      nodeName: node
      restartPolicy: Never
      containers: [{name: main, image: "report:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: own-labels, labels: {app: own-labels}}
spec:
  suspend: false
  template:
    metadata: {labels: {tier: batch}}
    spec:
      nodeName: node
      restartPolicy: Never
      containers: [{name: main, image: "report:1"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: own-labels, labels: {app: own-labels}}
