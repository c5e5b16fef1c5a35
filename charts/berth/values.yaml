# What pods put in spec.schedulerName. It also names the Lease. One release for each name in a cluster.
schedulerName: berth

# The name of another scheduler, such as default-scheduler. berth then schedules nothing and may only read. It compares
# what it would have done with what that scheduler does. See docs/shadow.md.
shadow: ""

# More names that berth answers to, each with a copy of the main profile. KubeRay needs scheduler-plugins-scheduler.
extraSchedulerNames: []

# Install the Team, PodGroup and ElasticQuota CRDs if the cluster lacks them. Existing ones are left alone, and none is
# ever removed. `auto` skips them where Helm cannot look at the cluster, as in `helm template`.
installCRDs: auto

# Make a gang of each Job annotated berth.scheduler/gang: "true". Without this, such a Job's pods stay pending.
gangJobs:
  enabled: true

# Keep other schedulers off a node, with a short-lived taint, while berth preempts their pods there. It needs the right
# to patch nodes, which an admission policy limits to that taint.
preemptionTaint:
  enabled: true

# Defaults for a kind of cluster, under whatever config says. gpu is for a GPU cluster that teams share.
preset: ""

# Fill busy nodes first. The default spreads pods out.
binPacking: false

# Node labels. If there are any, berth uses only the nodes that have them all.
nodePool: {}

# Fields of a KubeSchedulerConfiguration, such as profiles or clientConnection. The chart adds the Lease,
# gives schedulerName to a profile that has no name, and applies binPacking and nodePool to every profile.
config: {}

# The source of your plugins, by module name: --set-file plugins.same_rack=same_rack.py. Enable them in config.
plugins: {}

# More ClusterRole rules, for what your plugins watch and write.
extraRules: []

# debug, info, warning or error.
logLevel: info

image:
  # What you gave `make push` as IMAGE.
  repository: berth
  # Empty means the tag in repository, or else the chart's appVersion.
  tag: ""
  # sha256:… It beats any tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
global:
  # Goes in front of an image.repository that names no registry.
  imageRegistry: ""

# Namespaced objects are named after the release, with `berth` in front. These replace that word, or the whole name.
nameOverride: ""
fullnameOverride: ""

# Labels for every object of the release but the CRDs.
commonLabels: {}

# The scheduler's account. The controller and the hook Jobs have their own.
serviceAccount:
  create: true
  # Empty means the name of the Deployment.
  name: ""
  annotations: {}

# The scheduler's pods: one leader, and standbys.
replicaCount: 2
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxSurge: 1
    maxUnavailable: 0
# Enough for 5,000 nodes and 150,000 pods. See docs/operations.md#sizing.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
# More flags for `berth run` and the pre-upgrade check, such as --bind-timeout=8s.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# Where the scheduler serves its metrics and probes.
metricsPort: 10259
# Put the scheduler and the hook Jobs on their nodes' network. Each replica then needs a node of its own.
hostNetwork: false

# These apply to every pod of the release.
podLabels: {}
podAnnotations: {}
# These two are merged over the chart's own settings, which meet the `restricted` Pod Security level.
podSecurityContext: {}
securityContext: {}
# Empty means a class that the chart makes, with the highest priority that is not reserved for the system.
priorityClassName: ""
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Give berth its own share of the API server, and keep Lease renewals out of that queue.
flowSchema:
  enabled: true

# Close every port but the metrics port and the webhook's.
networkPolicy:
  enabled: false
  # The NetworkPolicy peers that may read metrics. Empty means anyone.
  metricsFrom: []

# `labels` are the ones by which your Prometheus or Grafana finds each object.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Send the pods of namespaces labelled berth.scheduler/default=true to berth.
webhook:
  enabled: false
  port: 9443
  # For clusters whose API server cannot reach pod addresses.
  hostNetwork: false
  # With none of these, Helm generates a certificate and keeps it across upgrades.
  tls:
    certManager: false
    # A Secret with tls.crt and tls.key, and the PEM certificate of the authority that signed them.
    existingSecret: ""
    caBundle: ""

# The pods that serve gangJobs and the webhook.
controller:
  replicaCount: 2
  metricsPort: 10269
  hostNetwork: false
  extraEnv: []
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
