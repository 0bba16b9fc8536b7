---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager
rules:
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - signet.dev
  resourceNames:
  - websites
  resources:
  - rings
  verbs:
  - list
  - watch
- apiGroups:
  - web.example.com
  resources:
  - websites
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - web.example.com
  resources:
  - websites/finalizers
  verbs:
  - update
- apiGroups:
  - web.example.com
  resources:
  - websites/status
  verbs:
  - get
  - patch
  - update
