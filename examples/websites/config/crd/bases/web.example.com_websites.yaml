---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: websites.web.example.com
spec:
  group: web.example.com
  names:
    kind: Website
    listKind: WebsiteList
    plural: websites
    singular: website
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Website is a site that a Job builds each time that its revision
          changes. Its builds never overlap.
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
          spec:
            description: WebsiteSpec says what to publish.
            properties:
              revision:
                description: Revision is the version of the site's source to build.
                minLength: 1
                type: string
              suspend:
                description: Suspend keeps new builds from starting.
                type: boolean
            required:
            - revision
            type: object
          status:
            description: WebsiteStatus is what the controller last saw.
            properties:
              activeBuild:
                description: ActiveBuild is the name of the Job that is running, if
                  any.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is for.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
