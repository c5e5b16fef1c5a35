apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.berth.scheduler
spec:
  group: berth.scheduler
  scope: Cluster
  names:
    kind: Team
    listKind: TeamList
    plural: teams
    singular: team
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: GPUs, type: string, jsonPath: .status.gpus.used}
        - {name: Share, type: string, jsonPath: .status.gpus.share}
        - {name: Waiting, type: string, jsonPath: .status.gpus.waiting}
        - {name: Waiting Pods, type: integer, jsonPath: .status.waitingPods}
        - {name: Problem, type: string, jsonPath: '.status.conditions[?(@.status=="False")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A group of users with a share of the cluster. Pods join by the label berth.scheduler/team.
          type: object
          properties:
            spec:
              type: object
              properties:
                parent:
                  description: The team whose share this one divides with its siblings. Only teams without children run pods.
                  type: string
                  maxLength: 253
                namespaces:
                  description: The namespaces whose pods may use the team. "*" stands for all.
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$'
                min:
                  description: What the team can always get back. Others may borrow it while it is unused.
                  type: object
                  additionalProperties: &amount
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                max:
                  description: What its pods may never exceed. A resource that is not listed has no limit.
                  type: object
                  additionalProperties: *amount
                weight:
                  description: Its part of what is left after every min, against its siblings' weights. It is 1 unless given.
                  type: number
                  minimum: 0
                  maximum: 1000000000
                minRuntime:
                  description: Its pods are not reclaimed until they have run this long. Seconds, or a length such as 1h30m.
                  x-kubernetes-int-or-string: true
                  minimum: 0
                  minLength: 1
                  pattern: &length '^([0-9.]+|([0-9]+-)?[0-9]+:[0-9]{2}:[0-9]{2}|([0-9.]+ ?(w|weeks?) ?)?([0-9.]+ ?(d|days?) ?)?([0-9.]+ ?(h|hrs?|hours?) ?)?([0-9.]+ ?(m|mins?|minutes?) ?)?([0-9.]+ ?(s|secs?|seconds?))?)$'
                defaultTimeLimit:
                  description: The time limit of its pods that give none.
                  x-kubernetes-int-or-string: true
                  minimum: 1
                  pattern: *length
                  allOf: [{pattern: '[1-9]'}]
                maxTimeLimit:
                  description: A pod that asks for a longer time limit stays pending.
                  x-kubernetes-int-or-string: true
                  minimum: 1
                  pattern: *length
                  allOf: [{pattern: '[1-9]'}]
                movable:
                  description: Its pods may be moved to make room for others, unless they say otherwise.
                  type: boolean
            status:
              description: Written by berth. Every amount includes the teams below this one.
              type: object
              properties:
                used:
                  description: The requests of its placed pods.
                  type: object
                  additionalProperties: {type: string}
                share:
                  description: What it is due, given what all teams now ask for.
                  type: object
                  additionalProperties: {type: string}
                waiting:
                  description: The requests of its pods that have no node.
                  type: object
                  additionalProperties: {type: string}
                waitingPods: {type: integer}
                gpus:
                  description: The same three amounts for the cluster's main kind of device, whatever its resource is named.
                  type: object
                  properties:
                    resource: {type: string}
                    used: {type: string}
                    share: {type: string}
                    waiting: {type: string}
                pastUse:
                  description: Its mean use, with older use counting for less. berth reads it back when it starts.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  description: Valid is False while the team's pods cannot start. Any other that is False is a warning.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
