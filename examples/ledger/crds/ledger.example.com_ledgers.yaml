---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ledgers.ledger.example.com
spec:
  group: ledger.example.com
  names:
    kind: Ledger
    listKind: LedgerList
    plural: ledgers
    singular: ledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.balance
      name: Balance
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: Ledger is the record of a namespace's Entries. It owns them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: LedgerStatus is what has been posted.
            properties:
              balance:
                description: balance is their sum.
                format: int64
                type: integer
              entries:
                additionalProperties:
                  format: int32
                  type: integer
                description: entries are the amounts, by the Entry's name.
                type: object
            required:
            - balance
            type: object
        type: object
        x-kubernetes-validations:
        - message: a namespace has one Ledger, named ledger
          rule: self.metadata.name == 'ledger'
    served: true
    storage: true
    subresources:
      status: {}
