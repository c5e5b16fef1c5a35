name: leader-and-workers-start-together
why: A LeaderWorkerSet's group is a gang, with no PodGroup written.
reference: false
flags: [--preset, gpu]
steps:
- create:
  - {node: a, cpu: 64, extra: {nvidia.com/gpu: '8'}}
  - {node: b, cpu: 64, extra: {nvidia.com/gpu: '8'}}
  - {pod: serve-0-0, requests: {nvidia.com/gpu: 8}, labels: {leaderworkerset.sigs.k8s.io/name: serve, leaderworkerset.sigs.k8s.io/group-index: '0', leaderworkerset.sigs.k8s.io/group-key: k0, leaderworkerset.sigs.k8s.io/worker-index: '0'}, metadata: {annotations: {leaderworkerset.sigs.k8s.io/size: '3'}}}
  - {pod: serve-0-1, requests: {nvidia.com/gpu: 8}, labels: {leaderworkerset.sigs.k8s.io/name: serve, leaderworkerset.sigs.k8s.io/group-index: '0', leaderworkerset.sigs.k8s.io/group-key: k0, leaderworkerset.sigs.k8s.io/worker-index: '1'}, metadata: {annotations: {leaderworkerset.sigs.k8s.io/size: '3'}}}
  - {pod: serve-0-2, requests: {nvidia.com/gpu: 8}, labels: {leaderworkerset.sigs.k8s.io/name: serve, leaderworkerset.sigs.k8s.io/group-index: '0', leaderworkerset.sigs.k8s.io/group-key: k0, leaderworkerset.sigs.k8s.io/worker-index: '2'}, metadata: {annotations: {leaderworkerset.sigs.k8s.io/size: '3'}}}
- expect:
  - {pod: serve-0-0, pending: true}
- hold:
  - {selector: leaderworkerset.sigs.k8s.io/name=serve, boundCount: 0}
- create:
  - {node: c, cpu: 64, extra: {nvidia.com/gpu: '8'}}
- expect:
  - {selector: leaderworkerset.sigs.k8s.io/name=serve, boundCount: 3}
