apiVersion: fragile.example.com/v1
kind: Task
metadata: {namespace: tasks, name: poison}
spec: {does: panic}
---
apiVersion: fragile.example.com/v1
kind: Task
metadata: {namespace: tasks, name: harmless}
spec: {}
