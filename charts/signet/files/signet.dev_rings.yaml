---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rings.signet.dev
spec:
  group: signet.dev
  names:
    categories:
    - signet
    kind: Ring
    listKind: RingList
    plural: rings
    singular: ring
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.members.type
      name: Type
      type: string
    - jsonPath: .spec.partitions
      name: Partitions
      type: integer
    - jsonPath: .status.memberCount
      name: Members
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Assigned")].status
      name: Assigned
      type: string
    - jsonPath: .status.conditions[?(@.type=="Backfilled")].status
      name: Backfilled
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.epoch
      name: Epoch
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Ring names resources whose objects are stamped with a partition, an owner, a finalizer and a
          creator, and says who shares the partitions.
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
            description: spec says which objects Signet stamps, and who reconciles
              them.
            properties:
              failurePolicy:
                default: Ignore
                description: |-
                  failurePolicy says what happens to a request while the webhook cannot answer. Ignore admits the request, and the
                  server stamps the object later. Fail refuses creates, and updates that touch a stamp.

                  Under both policies, a request is refused if it could lose data or forge a creator: one that brings an
                  ownerReference of Signet's, may end the reason for such a reference, or names another user as the creator.
                enum:
                - Ignore
                - Fail
                type: string
              members:
                default:
                  type: Builtin
                description: members says who reconciles the objects.
                properties:
                  drainLabel:
                    description: |-
                      drainLabel is the key of a label that asks a live shard of a Named ring to let go of a root. The shard answers
                      by removing both this label and its own. The root then moves.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a label key outside signet.dev
                      rule: '!format.qualifiedName().validate(self).hasValue() &&
                        !self.matches(''(^|[.])signet[.]dev/'')'
                  label:
                    description: |-
                      label is the key of the label that Signet sets, on each object of a Named ring, to the name of its shard. It
                      cannot be changed.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a label key outside signet.dev
                      rule: '!format.qualifiedName().validate(self).hasValue() &&
                        !self.matches(''(^|[.])signet[.]dev/'')'
                  leaseSelector:
                    description: |-
                      leaseSelector finds the shards of a Named ring, in place of names. Each live Lease in namespace that matches is
                      a shard, if its holder is the same as its name.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0)
                        || (has(self.matchExpressions) && size(self.matchExpressions)
                        > 0)
                  liveness:
                    description: |-
                      liveness lets Signet tell which of the shards in names are running, from the Leases of their own leader
                      election. Signet only reads those Leases.
                    properties:
                      failoverAfter:
                        description: |-
                          failoverAfter is how long a shard may be down before its objects move to the others. They return once it has
                          been up for as long. Without it, a shard that is down is reported and keeps its objects.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a positive duration such as 90s or 10m
                          rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                            && duration(self) > duration('0s')
                      namespace:
                        description: |-
                          namespace is where the shards keep those Leases. Each Lease must have the label members.label, with its shard's
                          name as the value.

                          A shard is down if it renews no Lease, or does not run a controller that a resource names. It is also down if
                          one of its Leases has lapsed while another shard renews more of them. The LeasesValid condition names any other
                          Lease that has lapsed.
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                        x-kubernetes-validations:
                        - message: the nodes' Leases cannot stand for shards
                          rule: self != 'kube-node-lease'
                    required:
                    - namespace
                    type: object
                  moveTimeout:
                    description: |-
                      moveTimeout is the longest that a move waits for running work. The move then happens anyway. The default is 15m.
                      Not for type Builtin.

                      On a Named ring it limits the wait for a busy object, and separately the wait for moveAfter. On a Leases ring it
                      limits how long signet-run waits for its child's reconciles, and how long a deleted Ring keeps its stamps while
                      its members are still at work.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 90s or 10m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                  names:
                    description: names lists the shards of a Named ring, each by its
                      value of label. Their order does not matter.
                    items:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  namespace:
                    description: |-
                      namespace is where the members keep their Leases. Whoever may write Leases there can join the Ring. It cannot be
                      changed.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: the nodes' Leases cannot be members
                      rule: self != 'kube-node-lease'
                  type:
                    default: Builtin
                    description: |-
                      type says what kind of process reconciles the objects. It cannot be changed.

                      With Builtin, the replicas of Signet's server do. With Leases, the replicas of your controller do, and they join
                      through the Go library, the launcher or the Lease protocol. With Named, unmodified controllers do, each of which
                      selects one value of a label.
                    enum:
                    - Builtin
                    - Leases
                    - Named
                    type: string
                  weights:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: |-
                      weights gives some shards of a Named ring more partitions than others. It maps a shard's name to its weight,
                      from 1 to 100. The default weight is 1.
                    maxProperties: 1024
                    type: object
                    x-kubernetes-validations:
                    - message: each weight must be from 1 to 100
                      rule: self.all(name, self[name] >= 1 && self[name] <= 100)
                type: object
                x-kubernetes-validations:
                - fieldPath: .type
                  message: type is immutable
                  rule: self.type == oldSelf.type
                - message: namespace is immutable
                  rule: 'has(self.__namespace__) ? has(oldSelf.__namespace__) && self.__namespace__
                    == oldSelf.__namespace__ : !has(oldSelf.__namespace__)'
                - fieldPath: .label
                  message: label is immutable
                  rule: 'has(self.label) ? has(oldSelf.label) && self.label == oldSelf.label
                    : !has(oldSelf.label)'
                - message: label, names, leaseSelector and drainLabel are only for
                    type Named
                  rule: self.type == 'Named' || !(has(self.label) || has(self.names)
                    || has(self.leaseSelector) || has(self.drainLabel))
                - message: namespace is required with type Leases and with leaseSelector,
                    and forbidden otherwise
                  rule: has(self.__namespace__) == (self.type == 'Leases' || has(self.leaseSelector))
                - fieldPath: .label
                  message: label is required with type Named
                  rule: self.type != 'Named' || has(self.label)
                - message: type Named takes exactly one of names and leaseSelector
                  rule: self.type != 'Named' || has(self.names) != has(self.leaseSelector)
                - fieldPath: .drainLabel
                  message: drainLabel needs leaseSelector, and must differ from label
                  rule: '!has(self.drainLabel) || (has(self.leaseSelector) && has(self.label)
                    && self.drainLabel != self.label)'
              namespaceSelector:
                description: |-
                  namespaceSelector limits the Ring to matching namespaces. Without it, the Ring covers all namespaces. It never
                  covers kube-system, kube-node-lease or the server's namespace. As in a webhook configuration, the selector does
                  not filter cluster-scoped kinds other than Namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              objectSelector:
                description: objectSelector limits the Ring to the roots whose labels
                  match. A dependent is covered if its owner is.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              partitions:
                default: 360
                description: |-
                  partitions is the number of partitions that the objects are divided into. No more members than this can have
                  work. It cannot be changed.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: partitions is immutable
                  rule: self == oldSelf
              placement:
                description: placement says which members get which partitions. Without
                  it, each member gets the same number.
                properties:
                  balanceBy:
                    default: Partitions
                    description: |-
                      balanceBy says what to divide evenly among the members, in proportion to their weights: the number of
                      Partitions, the number of Objects, or Work, which is the time spent reconciling. The shards of a Named ring
                      report no work, so there Work acts as Objects.
                    enum:
                    - Partitions
                    - Objects
                    - Work
                    type: string
                  interval:
                    default: 1m
                    description: interval is the least time between two rounds of
                      moves, when balancing by Objects or Work.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30s or 5m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1s')
                  pools:
                    description: |-
                      pools sets partitions aside for some of the members, which then serve nothing else. The members that are in no
                      pool share the other partitions.
                    items:
                      description: Pool is a set of partitions that only its own members
                        serve, and they serve nothing else.
                      properties:
                        keys:
                          description: |-
                            keys lists the keys that are pinned to the pool. Each gets a partition of its own, so adding or removing a key
                            rewrites its objects.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        name:
                          description: |-
                            name is the name of the pool. A member joins the pool by having this name in the environment variable
                            SIGNET_POOL, which puts it in the annotation signet.dev/pool of its Lease.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        names:
                          description: names lists the pool's shards, on a Named ring
                            only. They need not be in members.names too.
                          items:
                            maxLength: 63
                            pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: set
                        percent:
                          description: |-
                            percent is the percentage of spec.partitions that the pool gets, and always at least one partition. The pool's
                            name decides which partitions those are.
                          format: int32
                          maximum: 100
                          minimum: 1
                          type: integer
                        whenEmpty:
                          default: Share
                          description: |-
                            whenEmpty says what happens while no member of the pool can serve. Share hands its partitions to the members
                            that are in no pool. Wait leaves them without a holder.
                          enum:
                          - Share
                          - Wait
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: a pool takes exactly one of keys and percent
                        rule: has(self.keys) != has(self.percent)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: a key must be in the keys of only one pool
                      rule: self.all(a, !has(a.keys) || self.all(b, a.name == b.name
                        || !has(b.keys) || !sets.intersects(a.keys, b.keys)))
                    - message: the percent of all pools must add up to at most 100
                      rule: 'self.map(p, has(p.percent) ? p.percent : 0).sum() <=
                        100'
                type: object
              resources:
                description: |-
                  resources lists the resources whose objects Signet stamps. An object that has an owner in the Ring is a
                  dependent, and one that has none is a root.
                items:
                  description: Resource is one resource of a Ring. Without owners
                    its objects are roots; with owners, dependents.
                  properties:
                    busyExpression:
                      description: |-
                        busyExpression is a CEL expression over `object`, status included, that is true while a shard is in the middle
                        of work on the object. As long as its shard may be running, a busy object does not move, and neither do its
                        owners and dependents. That wait ends after members.moveTimeout. The expression counts as false if it reads a
                        field that is absent. Only for type Named.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    controller:
                      description: |-
                        controller names the controller that works on this resource, for shards that consist of several controllers.
                        That controller's Lease must have this name in the label app.kubernetes.io/component. Only for type Named, and
                        it has no effect without members.liveness.

                        A shard that does not run the controller is down. Once the controller's Lease has lapsed, its busy objects no
                        longer delay a move. Without this field, they delay it while any of the shard's Leases is renewed.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    finalizer:
                      description: |-
                        finalizer asks Signet to put a finalizer on each object as it is created. On a Builtin ring that is Signet's own
                        finalizer. On other rings it is your controller's, which you give in name.
                      properties:
                        name:
                          description: |-
                            name is the finalizer of your own controller. Signet adds it, and your controller must remove it. It is
                            forbidden on a Builtin ring, and required on the others.
                          maxLength: 317
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a qualified name such as example.com/cleanup
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: this finalizer belongs to Kubernetes or to Signet
                            rule: '!(self in [''orphan'', ''foregroundDeletion'',
                              ''kubernetes'']) && !self.contains(''.signet.dev/'')'
                        timeout:
                          default: 10m
                          description: |-
                            timeout is how long a deleted owner waits for its dependents to go, on a Builtin ring. On other rings, `kubectl
                            signet check` reports an object that the finalizer has held for longer.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a positive duration such as 90s or 10m
                            rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                              && duration(self) > duration('0s')
                      type: object
                    group:
                      default: ""
                      description: group is the API group. The default, empty, is
                        the core group.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be an API group such as apps, without a version
                          or a wildcard
                        rule: self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$')
                    keyExpression:
                      description: |-
                        keyExpression is a CEL expression over `object` that gives a root's key. Roots with equal keys share a
                        partition. For example, `object.metadata.namespace` keeps each namespace on one member. Without the expression,
                        or if it gives nothing, the key is `<group>/<Kind>/<namespace>/<name>`.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    moveAfter:
                      description: |-
                        moveAfter lists the resources of this Ring that must change shard before this one. A root of this resource waits
                        until all of their objects are on the right shard and meet their readyExpression. It waits for at most
                        members.moveTimeout after the last of them could move. The lists must not form a cycle. Only for type Named.
                      items:
                        description: ResourceName names another resource of the same
                          Ring.
                        properties:
                          group:
                            default: ""
                            description: group is the API group. The default, empty,
                              is the core group.
                            maxLength: 253
                            type: string
                          resource:
                            description: resource is the plural name.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - resource
                        type: object
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - group
                      - resource
                      x-kubernetes-list-type: map
                    owners:
                      description: |-
                        owners lists the resources of this Ring that may own these objects. An object gets the same partition as its
                        owner. Resources may own one another, or themselves. If objects own one another in a cycle, Signet treats one of
                        them as a root, and reports it.
                      items:
                        description: Owner is a resource that may own a dependent.
                        properties:
                          group:
                            default: ""
                            description: group is the owner's API group. The default,
                              empty, is the core group.
                            maxLength: 253
                            type: string
                          nameExpression:
                            description: |-
                              nameExpression is a CEL expression over the dependent, `object`, that gives the name of its owner. Signet then
                              adds an ownerReference, to existing objects too. So whoever may delete the owner can delete the dependent.
                              Signet removes the reference when the object stops naming that owner, or leaves the Ring. Without the
                              expression, Signet only follows the references that objects already have.

                              Some objects get their owner's partition but no reference: those that are marked to be kept, are tracked by Argo
                              CD, have a controller, or are named like a StatefulSet's claim.
                            maxLength: 4096
                            minLength: 1
                            type: string
                          resource:
                            description: resource is the owner's plural name.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - resource
                        type: object
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - group
                      - resource
                      x-kubernetes-list-type: map
                    readyExpression:
                      description: |-
                        readyExpression is a CEL expression that is true once the object is ready on its new shard. The resources that
                        list this one in moveAfter wait for that. It sees `object`, status included, and `shard`, the shard's name. Make
                        it true of a broken object too, or that object delays every move. It counts as false if it reads a field that is
                        absent. Only for type Named.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    recordCreator:
                      description: |-
                        recordCreator keeps the name of the user who created each object in the annotation
                        signet.dev/created-by.
                      type: boolean
                    reportWith:
                      default: Condition
                      description: |-
                        reportWith says how a Builtin ring reports on these objects. Other rings do not report on objects.

                        Condition keeps a condition in each object's status, if the kind can hold one. Events sends Events and leaves
                        the status alone. Use Events if other tools judge the kind's health by all of its conditions. Pods,
                        PodDisruptionBudgets and kinds whose list of conditions is atomic always get Events.
                      enum:
                      - Condition
                      - Events
                      type: string
                    resource:
                      description: resource is the plural name, such as deployments.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be one resource such as deployments, not a wildcard
                          or a subresource, and without its group
                        rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9]*$')
                    version:
                      description: |-
                        version is the API version in which expressions see the objects. Set it if a keyExpression or a nameExpression
                        reads outside metadata. Without it, busyExpression and readyExpression see the preferred version. It has no
                        effect on writes, which use the storage version.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    whenUnowned:
                      default: Ignore
                      description: |-
                        whenUnowned says what to do with an object that has none of its owners. Root treats it as a root. The other
                        values give it no partition, so nobody reconciles it. They differ in who can read it.

                        With Ignore, every member on the Go library caches the object, because it may be an input, and the launcher
                        hides it from its child. The Ring reports the object if a controller is asked to reconcile it.

                        With Share, every member can read the object, under the launcher too, and the Ring does not report it. With
                        Hide, no member caches it, which saves memory. Share and Hide are only for a Leases ring.
                      enum:
                      - Ignore
                      - Root
                      - Share
                      - Hide
                      type: string
                  required:
                  - resource
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .resource
                    message: 'this resource is refused: a slow webhook on it could
                      stop the cluster'
                    rule: '!(self.group in [''coordination.k8s.io'', ''events.k8s.io'',
                      ''admissionregistration.k8s.io'', ''apiextensions.k8s.io'',
                      ''apiregistration.k8s.io'', ''flowcontrol.apiserver.k8s.io'',
                      ''authentication.k8s.io'', ''authorization.k8s.io'', ''signet.dev''])
                      && !(self.group.size() == 0 && self.resource == ''events'')'
                  - fieldPath: .keyExpression
                    message: 'a dependent takes its owner''s partition, so keyExpression
                      needs whenUnowned: Root'
                    rule: '!has(self.keyExpression) || !has(self.owners) || (has(self.whenUnowned)
                      && self.whenUnowned == ''Root'')'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: every entry of owners must also be a resource of this Ring
                  rule: self.all(r, !has(r.owners) || r.owners.all(o, self.exists(x,
                    x.resource == o.resource && x.group == o.group)))
            required:
            - resources
            type: object
            x-kubernetes-validations:
            - fieldPath: .resources
              message: finalizer.name must not be set on a Builtin ring, where the
                finalizer is Signet's
              rule: self.members.type != 'Builtin' || self.resources.all(r, !has(r.finalizer)
                || !has(r.finalizer.name))
            - fieldPath: .resources
              message: 'finalizer.name is required unless members.type is Builtin:
                name the finalizer that your controller removes'
              rule: self.members.type == 'Builtin' || self.resources.all(r, !has(r.finalizer)
                || has(r.finalizer.name))
          status:
            default: {}
            description: |-
              status holds the partition table and the Ring's health. Only the leading server writes it. Until the server has
              seen the Ring, observedGeneration is -1, so that tools which wait on it do not take silence for success.
            properties:
              conditions:
                description: conditions are Ready, Stalled, Reachable, Assigned, Backfilled,
                  LeasesValid, Balanced, Cordoned and Quarantined.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              epoch:
                description: |-
                  epoch is the version of the partition table, and rises with each change of it. Zero means that there is no table
                  yet.
                format: int64
                minimum: 0
                type: integer
              memberCount:
                description: memberCount is the number of rows in the partition table.
                format: int32
                type: integer
              members:
                description: 'members is the partition table: it says which member
                  holds which partitions.'
                items:
                  description: MemberStatus is one row of the partition table.
                  properties:
                    leaseDurationSeconds:
                      description: |-
                        leaseDurationSeconds is how long the server waits before it moves the partitions, if the member's Lease is
                        deleted.
                      format: int32
                      type: integer
                    leaseUID:
                      description: leaseUID tells the member's Lease from a later
                        one of the same name.
                      type: string
                    name:
                      description: name is the name of the member's Lease, or of the
                        Named shard.
                      maxLength: 253
                      type: string
                    partitions:
                      description: partitions are those that the member may work on
                        now, such as "0-119,300".
                      maxLength: 8192
                      type: string
                    releasing:
                      description: |-
                        releasing are the partitions that have been taken from the member, but that it may still be working on. Nobody
                        else gets them until the member says that it has let go, or its Lease ends.
                      maxLength: 8192
                      type: string
                    releasingEpoch:
                      description: releasingEpoch is the last epoch that added to
                        releasing. The member's answers to older tables do not count.
                      format: int64
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              membersNeeded:
                description: |-
                  membersNeeded is how many members outside the pools would be 70% busy, backlog included. It is
                  absent while none of them reports its work.
                format: int32
                type: integer
              observedGeneration:
                default: -1
                description: observedGeneration is the generation that the Ready condition
                  describes.
                format: int64
                type: integer
              pinnedKeys:
                description: |-
                  pinnedKeys are the keys that have partitions of their own. One that is dropped from the spec stays
                  here until its objects have moved back.
                items:
                  description: PinnedKey is a key that has a partition of its own.
                  properties:
                    key:
                      description: key is the pinned key.
                      maxLength: 512
                      type: string
                    partition:
                      description: partition is the key's own partition. These are
                        numbered from spec.partitions up.
                      format: int32
                      maximum: 1023
                      minimum: 1
                      type: integer
                  required:
                  - key
                  - partition
                  type: object
                maxItems: 1023
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              resources:
                description: |-
                  resources are the resources that may carry this Ring's stamps. One that is dropped from the
                  spec stays here until its stamps are off.
                items:
                  description: ResourceStatus is a resource that may carry a Ring's
                    stamps.
                  properties:
                    group:
                      default: ""
                      description: group is the API group; empty for the core group.
                      type: string
                    resource:
                      description: resource is the plural name.
                      type: string
                  required:
                  - resource
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                x-kubernetes-list-type: map
              suspects:
                description: suspects are the objects and partitions that may be what
                  kills or blocks members. Members read them.
                items:
                  description: Suspect is an object, or a whole partition, that may
                    be what kills or blocks its holders.
                  properties:
                    afterSeconds:
                      description: afterSeconds is how long the object's reconcile
                        had been running when its holder last died.
                      format: int32
                      minimum: 0
                      type: integer
                    diedInTrial:
                      description: diedInTrial is whether a holder has run out of
                        memory during the object's trial, with no sign of why.
                      type: boolean
                    digest:
                      description: digest is a hash of the suspect's content when
                        its quarantine began, so that an edit is noticed.
                      maxLength: 16
                      type: string
                    labelled:
                      description: labelled is whether the object has had the quarantine
                        label in this quarantine, so that its removal is noticed.
                      type: boolean
                    object:
                      description: object names the suspect. It is absent if the suspect
                        is a whole partition.
                      properties:
                        group:
                          description: group is the API group; empty for the core
                            group.
                          maxLength: 253
                          type: string
                        kind:
                          description: kind is the object's kind.
                          maxLength: 63
                          type: string
                        name:
                          description: name is the object's name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: namespace is empty for a cluster-scoped object.
                          maxLength: 63
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    partition:
                      description: partition is the suspected partition, or the one
                        that the suspected object was in. An object may have none.
                      format: int32
                      maximum: 1023
                      minimum: 0
                      type: integer
                    quarantines:
                      description: quarantines counts how often it has been in quarantine.
                        Each lasts twice as long as the one before.
                      format: int32
                      minimum: 0
                      type: integer
                    reason:
                      description: 'reason says what the suspect is thought to do:
                        it Crashes its holders, Blocks them, or is Undecodable.'
                      enum:
                      - Crashes
                      - Blocks
                      - Undecodable
                      type: string
                    revisions:
                      description: |-
                        revisions are the versions of the controller that the suspect has crashed or blocked. Any other version gets a
                        try.
                      items:
                        maxLength: 512
                        type: string
                      maxItems: 4
                      type: array
                      x-kubernetes-list-type: atomic
                    since:
                      description: since is when the suspect last came into its state.
                      format: date-time
                      type: string
                    state:
                      description: |-
                        state says how members treat the suspect. Suspected changes nothing. With OnTrial, each new holder first
                        reconciles the object alone. With Quarantined, nobody works on it.
                      enum:
                      - Suspected
                      - OnTrial
                      - Quarantined
                      type: string
                  required:
                  - reason
                  - since
                  - state
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must be a DNS label: at most 63 lower-case letters,
            digits and hyphens'
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
