name: rack-within-a-block
why: A preferred level counts inside a required one.
reference: false
steps:
- create:
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podgroups.scheduling.x-k8s.io}, spec: {group: scheduling.x-k8s.io, scope: Namespaced, names: {kind: PodGroup, plural: podgroups}, versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
- sleep: 1
- create:
  - {node: a, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {block: x, rack: r1}}
  - {node: b, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {block: x, rack: r2}}
  - {node: c, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {block: x, rack: r3}}
  - {node: d, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {block: x, rack: r3}}
  - {node: e, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {block: x, rack: r4}}
  - {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: g, annotations: {berth.scheduler/required-topology: block, berth.scheduler/preferred-topology: rack}}, spec: {minMember: 2}}
  - {pod: g0, requests: {nvidia.com/gpu: 8}, labels: {scheduling.x-k8s.io/pod-group: g}}
  - {pod: g1, requests: {nvidia.com/gpu: 8}, labels: {scheduling.x-k8s.io/pod-group: g}}
- expect:
  - {pod: g0, boundTo: [c, d]}
  - {pod: g1, boundTo: [c, d]}
---
name: topology-is-read-from-the-pods
why: Operators copy no annotations to their PodGroups, so the members' own count.
reference: false
steps:
- create:
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podgroups.scheduling.x-k8s.io}, spec: {group: scheduling.x-k8s.io, scope: Namespaced, names: {kind: PodGroup, plural: podgroups}, versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
- sleep: 1
- create:
  - {node: a, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {rack: r1}}
  - {node: b, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {rack: r2}}
  - {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: g}, spec: {minMember: 2}}
  - {pod: g0, requests: {nvidia.com/gpu: 8}, labels: {scheduling.x-k8s.io/pod-group: g}, metadata: {annotations: {berth.scheduler/required-topology: rack}}}
  - {pod: g1, requests: {nvidia.com/gpu: 8}, labels: {scheduling.x-k8s.io/pod-group: g}, metadata: {annotations: {berth.scheduler/required-topology: rack}}}
- expect:
  - {pod: g0, pending: true}
  - {pod: g1, pending: true}
- hold:
  - {pod: g0, pending: true}
  - {pod: g1, pending: true}
- create:
  - {node: c, cpu: 64, extra: {nvidia.com/gpu: '8'}, labels: {rack: r2}}
- expect:
  - {pod: g0, boundTo: [b, c]}
  - {pod: g1, boundTo: [b, c]}
