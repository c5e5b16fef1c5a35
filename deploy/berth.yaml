# Rendered from charts/berth by `make deploy`. Do not edit.
---
# Source: berth/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-system
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
# The highest value that is not reserved for the system.
value: 1000000000
description: For the pods of the scheduler berth itself, not for the pods that it places.
---
# Source: berth/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-controller
  namespace: "berth"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: controller
---
# Source: berth/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "berth"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: scheduler
---
# Source: berth/templates/controller.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: "berth"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth
  namespace: berth
---
# Source: berth/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
data:
  config.yaml: "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nleaderElection:\n  leaderElect: true\n  resourceName: berth\n  resourceNamespace: berth\nprofiles:\n- schedulerName: berth\n"
metadata:
  name: berth-config-f95408093b
  namespace: "berth"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  annotations:
    # Argo CD renders without reading the cluster. This keeps an old config until the new pods are healthy.
    argocd.argoproj.io/sync-options: PruneLast=true
immutable: true
---
# Source: berth/templates/gangjobs.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:controller
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # The preemption taint. An admission policy refuses every other change.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  # Volumes
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Devices
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [list, watch]
  # From Kubernetes 1.36, allocating a claim also needs resourceclaims/binding.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
  # berth makes the claim of a pod whose extended resources are served by devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete]
  # Gangs and quota
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Other schedulers' descriptions of the network. berth also runs without these.
  - apiGroups: [kai.scheduler, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  # Volcano's older CRD has no status subresource, so the object itself is patched.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups/status]
    verbs: [patch]
  # Teams, and the Queues of Volcano and KAI that stand for them
  - apiGroups: [berth.scheduler]
    resources: [teams]
    verbs: [list, watch]
  - apiGroups: [berth.scheduler]
    resources: [teams/status]
    verbs: [patch]
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  # Operators' workloads, which tell the size of their gangs.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, watch]
  # These operators create no pods until their Volcano PodGroup is enqueued, so only the job shows whose it is.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
---
# Source: berth/templates/teamreader.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-team-reader
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [berth.scheduler]
    resources: [teams]
    verbs: [get, list, watch]
---
# Source: berth/templates/gangjobs.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth:controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth:controller
subjects:
  - kind: ServiceAccount
    name: "berth-controller"
    namespace: "berth"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth
  namespace: berth
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["berth"]
    verbs: [get, update]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth
  namespace: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth"
---
# Source: berth/templates/metrics.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-metrics
  namespace: "berth"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  # Each replica has its own series, and one that is not ready has the most telling ones.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: scheduler
  ports:
    - name: metrics
      port: 10259
      targetPort: metrics
---
# Source: berth/templates/metrics.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-controller
  namespace: "berth"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  # Each replica has its own series, and one that is not ready has the most telling ones.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
  ports:
    - name: metrics
      port: 10269
      targetPort: metrics
---
# Source: berth/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: "berth"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # A pod that crashes just after it turns ready must not replace a working one.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: berth-controller
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: berth-system
      tolerations:
      - effect: NoSchedule
        key: status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-berth
        operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          args:
            - controller
            - --gang-jobs
            - --metrics-listen=:10269
            - --log-level=info
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [berth]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          ports:
            - name: metrics
              containerPort: 10269
---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth"
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  annotations:
    # The next upgrade reads which CRDs this revision holds.
    berth.scheduler/definitions: ""
spec:
  replicas: 2
  # A pod that crashes just after it turns ready must not replace a working one.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "berth"
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: berth-system
      tolerations:
      - effect: NoSchedule
        key: status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-berth
        operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: scheduler
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
              app.kubernetes.io/component: scheduler
      containers:
        - name: scheduler
          args:
            - run
            - --listen=:10259
            - --config=/etc/berth/config.yaml
            - --log-level=info
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [berth]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          volumeMounts:
            - name: config
              mountPath: /etc/berth
              readOnly: true
            - name: tmp
              mountPath: /tmp
          ports:
            - name: metrics
              containerPort: 10259
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: config
          configMap:
            name: berth-config-f95408093b
        - name: tmp
          emptyDir: {}
---
# Source: berth/templates/flowschema.yaml
# The lower precedence is matched first, so a Lease renewal never waits behind bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: berth
            namespace: berth
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["berth"]
---
# Source: berth/templates/flowschema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  matchingPrecedence: 850
  priorityLevelConfiguration:
    name: berth
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: berth
            namespace: berth
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
---
# Source: berth/templates/flowschema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  type: Limited
  limited:
    # The share of workload-high, where kube-scheduler's requests go.
    nominalConcurrencyShares: 40
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
# Source: berth/templates/gangjobs.yaml
# RBAC cannot limit a patch to labels, and whoever may change a pod's image may run code in it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth.controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == "system:serviceaccount:berth:berth-controller"
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "Job")
      message: the berth controller may change only the metadata of Jobs' pods
---
# Source: berth/templates/rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth.taints
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: from-berth
      expression: request.userInfo.username == "system:serviceaccount:berth:berth"
  variables:
    - name: otherTaints
      expression: >-
        [object, oldObject].map(node, node.spec.?taints.orValue([]).filter(taint,
        !(taint.key.startsWith("status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-") &&
        taint.effect == "NoSchedule")))
  validations:
    - expression: variables.otherTaints[0] == variables.otherTaints[1]
      message: berth may change nothing on a node but its own NoSchedule taints
    - expression: >-
        [dyn(object.metadata), dyn(oldObject.metadata)].all(fields, fields.all(field, field == "managedFields" ||
        dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field]))
      message: berth may change nothing on a node but its own NoSchedule taints
    - expression: >-
        [dyn(object.spec), dyn(oldObject.spec)].all(fields, fields.all(field, field == "taints" ||
        dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
      message: berth may change nothing on a node but its own NoSchedule taints
---
# Source: berth/templates/gangjobs.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth.controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: berth.controller
  validationActions: [Deny]
---
# Source: berth/templates/rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.1.0
  name: berth.taints
spec:
  policyName: berth.taints
  validationActions: [Deny]
