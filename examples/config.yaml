# berth run --plugin-dir examples --config examples/config.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - {name: GpuPacking, weight: 5}
          - {name: TeamColocation}
          - {name: LoadAware, weight: 2}
          - {name: Reservations}
          - {name: CheckpointedPreemption}
          - {name: Fragmentation, weight: 2}
          - {name: LearnedRunTimes}
          - {name: FairShare} # or SmallestFirst; only one plugin can set the order
          - {name: TensorFlowGangs}
        disabled:
          - {name: DefaultPreemption}
          - {name: PrioritySort}
    pluginConfig:
      - name: LoadAware
        args: {url: "http://127.0.0.1:9090", interval: 15s, maxLoad: 0.9}
