# Unit tests for `promtool test rules`. rules.yaml is rendered for release berth in namespace berth.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: no leader, though another release has one
    interval: 1m
    input_series:
      - series: berth_leader{namespace="berth", job="berth-metrics", instance="a"}
        values: 1x5 0x10
      - series: berth_leader{namespace="berth", job="berth-metrics", instance="b"}
        values: 0x16
      - series: berth_leader{namespace="berth", job="berth-gpu-metrics", instance="c"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 7m, alertname: BerthNoLeader, exp_alerts: []}
      - eval_time: 8m
        alertname: BerthNoLeader
        exp_alerts: &no-leader
          - exp_labels: {severity: critical, namespace: berth, job: berth-metrics}
            exp_annotations: {summary: "No replica of berth is leading, so its pods stay pending."}
      # By now both replicas are gone.
      - {eval_time: 30m, alertname: BerthNoLeader, exp_alerts: *no-leader}

  - name: a failover is no alert
    interval: 1m
    input_series:
      - series: berth_leader{namespace="berth", job="berth-metrics", instance="a"}
        values: 1 1 1 stale
      - series: berth_leader{namespace="berth", job="berth-metrics", instance="b"}
        values: 0 0 0 0 1 1 1
    alert_rule_test:
      - {eval_time: 5m, alertname: BerthNoLeader, exp_alerts: []}

  - name: a pod keeps waiting
    interval: 1m
    input_series:
      - series: berth_oldest_pending_pod_seconds{namespace="berth", job="berth-metrics", instance="a"}
        values: 0+60x30
      - series: berth_oldest_pending_pod_seconds{namespace="other", job="berth-metrics", instance="c"}
        values: 9000x30
    alert_rule_test:
      - {eval_time: 20m, alertname: BerthPodPendingTooLong, exp_alerts: []}
      - eval_time: 21m
        alertname: BerthPodPendingTooLong
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics}
            exp_annotations: {summary: A pod has waited 21m 0s for a node.}

  - name: lasting bind errors alert, and one burst does not
    interval: 1m
    input_series:
      - series: berth_bind_errors_total{namespace="berth", job="berth-metrics", profile="berth"}
        values: 0+1x20
      - series: berth_bind_errors_total{namespace="berth", job="berth-metrics", profile="burst"}
        values: 0 500x20
    alert_rule_test:
      - {eval_time: 10m, alertname: BerthBindErrors, exp_alerts: []}
      - eval_time: 12m
        alertname: BerthBindErrors
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics, profile: berth}
            exp_annotations: {summary: Bindings of profile berth keep failing.}

  - name: one watch falls silent
    interval: 1m
    input_series:
      - series: berth_informer_staleness_seconds{namespace="berth", job="berth-metrics", instance="a", resource="pods"}
        values: 0+60x10
      - series: berth_informer_staleness_seconds{namespace="berth", job="berth-metrics", instance="a", resource="nodes"}
        values: 89x10
    alert_rule_test:
      - {eval_time: 6m, alertname: BerthWatchStale, exp_alerts: []}
      - eval_time: 7m
        alertname: BerthWatchStale
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics, instance: a, resource: pods}
            exp_annotations: {summary: Replica a has an old view of pods.}

  - name: a plugin keeps failing
    interval: 1m
    input_series:
      - series: berth_plugin_errors_total{namespace="berth", job="berth-metrics", plugin="SameRack", extension_point="Filter"}
        values: 0+3x20
      - series: berth_plugin_errors_total{namespace="berth", job="berth-metrics", plugin="Healed", extension_point="Score"}
        values: 7x20
    alert_rule_test:
      - eval_time: 12m
        alertname: BerthPluginErrors
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics, plugin: SameRack, extension_point: Filter}
            exp_annotations: {summary: Plugin SameRack keeps failing in Filter.}

  - name: a kubelet's first rejection alerts, as does a later one, and an old one does not
    interval: 1m
    input_series:
      - series: berth_kubelet_rejections_total{namespace="berth", job="berth-metrics", reason="OutOfcpu"}
        values: _x10 1x29 2x5
      - series: berth_kubelet_rejections_total{namespace="other", job="berth-metrics", reason="OutOfcpu"}
        values: 0+1x45
    alert_rule_test:
      - {eval_time: 9m, alertname: BerthKubeletRejections, exp_alerts: []}
      - eval_time: 11m
        alertname: BerthKubeletRejections
        exp_alerts: &rejected
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics, reason: OutOfcpu}
            exp_annotations: {summary: "A kubelet refused a pod that berth had bound, with the reason OutOfcpu."}
      - {eval_time: 30m, alertname: BerthKubeletRejections, exp_alerts: []}
      - {eval_time: 42m, alertname: BerthKubeletRejections, exp_alerts: *rejected}

  - name: a team stays below its min across a restart of one replica, and another only dips below it
    interval: 1m
    input_series:
      - series: berth_team_below_min_seconds{namespace="berth", job="berth-metrics", instance="a", team="red", resource="cpu"}
        values: 0+60x20 0+60x19 0
      - series: berth_team_below_min_seconds{namespace="berth", job="berth-metrics", instance="b", team="red", resource="cpu"}
        values: 0+60x40 0
      - series: berth_team_below_min_seconds{namespace="berth", job="berth-metrics", instance="b", team="blue", resource="cpu"}
        values: 0+60x20 0+60x20
    alert_rule_test:
      - {eval_time: 30m, alertname: BerthTeamBelowMin, exp_alerts: []}
      - eval_time: 35m
        alertname: BerthTeamBelowMin
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-metrics, team: red, resource: cpu}
            exp_annotations: {summary: Team red has waited 35m 0s for its min of cpu.}
      - {eval_time: 41m, alertname: BerthTeamBelowMin, exp_alerts: []}

  - name: the controller stops being ready, and then is gone
    interval: 1m
    input_series:
      - series: berth_controller_ready{namespace="berth", job="berth-controller", instance="a"}
        values: 1x5 0x10
      - series: berth_controller_ready{namespace="berth", job="berth-controller", instance="b"}
        values: 0x16
    alert_rule_test:
      - {eval_time: 10m, alertname: BerthControllerDown, exp_alerts: []}
      - eval_time: 11m
        alertname: BerthControllerDown
        exp_alerts: &controller-down
          - exp_labels: {severity: warning, namespace: berth, job: berth-controller}
            exp_annotations:
              summary: No replica of the controller is ready, so gang Jobs wait and the webhook routes no pods.
      - {eval_time: 30m, alertname: BerthControllerDown, exp_alerts: *controller-down}

  - name: a controller that is ready between its crashes alerts, and one restart does not
    interval: 1m
    input_series:
      - series: process_start_time_seconds{namespace="berth", job="berth-controller", instance="a"}
        values: 0 stale 120 stale _ 300 stale _ _ 540
      - series: process_start_time_seconds{namespace="berth", job="berth-controller", instance="b"}
        values: 0x4 300x4
    alert_rule_test:
      - {eval_time: 8m, alertname: BerthControllerRestarting, exp_alerts: []}
      - eval_time: 9m
        alertname: BerthControllerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: berth, job: berth-controller, instance: a}
            exp_annotations: {summary: The controller a keeps restarting.}
