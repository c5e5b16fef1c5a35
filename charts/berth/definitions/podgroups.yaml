apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods that are placed together or not at all. They join by the label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: How many members must fit before any is placed.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What the whole gang needs, counting members that do not exist yet.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: For schedulers whose members hold room while they wait. berth ignores it.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Unknown, Finished or Failed.
                  type: string
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time, nullable: true}
                conditions:
                  description: While the gang waits, the condition Unschedulable says why, and when it is expected to start.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
