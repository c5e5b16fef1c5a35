# The cluster and workload of `make demo`.
apiVersion: v1
kind: List
items:
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: east-1, labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}}
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    conditions: &ready [{type: Ready, status: "True"}]
- <<: *node
  metadata: {name: west-1, labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}}
- <<: *node
  metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1, topology.kubernetes.io/zone: west}}
  spec: {taints: [{key: example.com/gpu, effect: NoSchedule}]}
  status:
    capacity: {cpu: "16", memory: 64Gi, pods: "110", example.com/gpu: "2"}
    conditions: *ready

# Four replicas, spread over the zones.
- &web
  apiVersion: v1
  kind: Pod
  metadata: {name: web-1, labels: {app: web}}
  spec:
    schedulerName: berth
    containers: [{name: main, image: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
- {<<: *web, metadata: {name: web-2, labels: {app: web}}}
- {<<: *web, metadata: {name: web-3, labels: {app: web}}}
- {<<: *web, metadata: {name: web-4, labels: {app: web}}}

# Two trainers that each want both GPUs, so the second has to wait.
- &train
  apiVersion: v1
  kind: Pod
  metadata: {name: train-1}
  spec:
    schedulerName: berth
    tolerations: [{key: example.com/gpu, operator: Exists}]
    containers: [{name: main, image: train, resources: {limits: {cpu: "2", example.com/gpu: "2"}}}]
- {<<: *train, metadata: {name: train-2}}
