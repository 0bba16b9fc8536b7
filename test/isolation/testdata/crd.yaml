apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tasks.fragile.example.com
spec:
  group: fragile.example.com
  scope: Namespaced
  names: {kind: Task, plural: tasks}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              does: {type: string}
              takes: {type: string}
              edit: {type: integer}
          status:
            type: object
            properties:
              observedGeneration: {type: integer}
