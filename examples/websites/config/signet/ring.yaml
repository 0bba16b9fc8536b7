apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: websites}
spec:
  members: {type: Leases, namespace: default}
  resources:
  - {group: web.example.com, resource: websites}
  - group: batch
    resource: jobs
    owners: [{group: web.example.com, resource: websites}]
