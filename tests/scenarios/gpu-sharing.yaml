name: a-share-fills-a-card-before-it-opens-another
why: Under the preset a share goes to the node and the card where it wastes least, so a whole card stays free.
reference: false
flags: [--preset, gpu]
apiserverFlags: [--feature-gates=DRAConsumableCapacity=true]
steps:
- create:
  - {node: a}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: device.driver == 'gpu.example.com'}}]}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: a}, spec: {driver: gpu.example.com, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: d0, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}, {name: d1, attributes: {second: {bool: true}}, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}]}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: p}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "'second' in device.attributes['gpu.example.com']"}}], capacity: {requests: {memory: 40Gi}}}}]}}}
  - {pod: p, resourceClaims: [{name: c, resourceClaimName: p}]}
- expect: [{pod: p, boundTo: a}]
- create:
  - {node: b}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: b}, spec: {driver: gpu.example.com, nodeName: b, pool: {name: b, generation: 1, resourceSliceCount: 1}, devices: [{name: d0, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}]}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: q}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, capacity: {requests: {memory: 40Gi}}}}]}}}
  - {pod: q, resourceClaims: [{name: c, resourceClaimName: q}]}
- expect:
  - {pod: q, boundTo: a}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, name: q, has: {status: {allocation: {devices: {results: [{device: d1}]}}}}}
---
name: the-last-cpus-are-left-for-the-free-gpus
why: Under the preset a pod does not take the fullest node if the GPUs that it leaves there could then not be used.
reference: false
flags: [--preset, gpu]
steps:
- create:
  - {node: tight, cpu: 32, extra: {nvidia.com/gpu: '8'}}
  - {node: roomy, cpu: 64, extra: {nvidia.com/gpu: '8'}}
  - {pod: old0, nodeName: tight, requests: {nvidia.com/gpu: 1, cpu: 6}}
  - {pod: old1, nodeName: tight, requests: {nvidia.com/gpu: 1, cpu: 6}}
  - {pod: old2, nodeName: tight, requests: {nvidia.com/gpu: 1, cpu: 6}}
  - {pod: old3, nodeName: tight, requests: {nvidia.com/gpu: 1, cpu: 6}}
  - {pod: new, requests: {nvidia.com/gpu: 1, cpu: 8}}
- expect: [{pod: new, boundTo: roomy}]
---
name: other-schedulers-shares-wait-and-say-why
why: A pod that asks for a part of a GPU in another scheduler's way waits until it stops asking or a node offers that.
reference: false
steps:
- create:
  - {node: plain}
  - {pod: kai, metadata: {annotations: {gpu-fraction: '0.5'}}}
  - {pod: volcano, requests: {volcano.sh/vgpu-number: 1}}
- expect:
  - {pod: kai, pending: ResourceClaim}
  - {pod: volcano, pending: ResourceClaim}
- patch: {pod: kai, with: {metadata: {annotations: {gpu-fraction: null}}}}
- expect: [{pod: kai, boundTo: plain}]
- create: [{node: shared, extra: {volcano.sh/vgpu-number: '10'}}]
- expect: [{pod: volcano, boundTo: shared}]
