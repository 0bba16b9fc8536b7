# The CRD that crdchanges_test.go edits.
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets, shortNames: [wd], categories: [toys]}
  versions:
  - name: v1
    served: true
    subresources: {status: {}}
    selectableFields: [{jsonPath: .color}]
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .size}]
    schema:
      openAPIV3Schema:
        type: object
        required: [size]
        x-kubernetes-validations: [{rule: "self.size > 1 || has(self.color)", message: too small}]
        properties:
          size: {type: integer, default: 3, minimum: 1, maximum: 9}
          color: {type: string, enum: [red, blue]}
          note: {type: string, nullable: true, description: A note.}
          labels: {type: object, minProperties: 1, maxProperties: 4, additionalProperties: {type: string, pattern: a+}}
          parts:
            type: array
            minItems: 1
            maxItems: 8
            x-kubernetes-list-type: atomic
            items: {type: object, properties: {id: {type: string, minLength: 1, maxLength: 63}}}
