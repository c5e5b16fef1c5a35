# Sets every field and plugin arg that had an effect in the first release, which accepts this file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
percentageOfNodesToScore: 50
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
clientConnection: {kubeconfig: kubeconfig, qps: 100, burst: 200}
leaderElection:
  leaderElect: true
  resourceName: batch
  resourceNamespace: ops
  resourceLock: leases
  leaseDuration: 30s
  renewDeadline: 20s
  retryPeriod: 4s
extenders:
  - urlPrefix: https://extender.invalid
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 2
    enableHTTPS: true
    httpTimeout: 3s
    nodeCacheCapable: true
    ignorable: true
    managedResources: [{name: example.com/gpu, ignoredByScheduler: false}]
    tlsConfig:
      insecure: false
      serverName: extender
      caFile: ca.crt
      certFile: tls.crt
      keyFile: tls.key
      caData: cGVt
      certData: cGVt
      keyData: cGVt
profiles:
  - schedulerName: berth
    percentageOfNodesToScore: 60
    plugins:
      multiPoint:
        enabled: [{name: NodeAffinity, weight: 3}]
        disabled: [{name: ImageLocality}]
    pluginConfig:
      - name: Coscheduling
        args: {holdAfterSeconds: 30, enqueueVolcanoGroups: true}
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - &term
                  matchExpressions: [{key: pool, operator: In, values: [batch]}]
                  matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: *term}]
      - name: NodeResourcesFit
        args:
          ignoredResources: [example.com/dongle]
          ignoredResourceGroups: [example.org]
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu, weight: 2}]
            requestedToCapacityRatio:
              shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]
      - name: VolumeBinding
        args: {bindTimeoutSeconds: 60}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - topologyKey: rack
              maxSkew: 2
              whenUnsatisfiable: DoNotSchedule
              matchLabelKeys: [app]
              minDomains: 2
              nodeAffinityPolicy: Ignore
              nodeTaintsPolicy: Honor
      - name: InterPodAffinity
        args: {hardPodAffinityWeight: 5, ignorePreferredTermsOfExistingPods: true}
      - name: DynamicResources
        args: {filterTimeout: 5s}
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 20, minCandidateNodesAbsolute: 50, protectedNamespaces: [ops]}
      - name: NodeResourcesBalancedAllocation
        args:
          resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
  - schedulerName: most
    pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
      - {name: PodTopologySpread, args: {defaultingType: System}}
  - schedulerName: least
    pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated}}}
