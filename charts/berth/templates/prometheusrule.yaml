{{- if .Values.prometheusRule.enabled }}
{{- /* Only berth's series, and only this release's. */}}
{{- $job := include "berth.metricsName" . }}
{{- $release := printf "namespace=%q, job=%q" .Release.Namespace $job -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.monitoringMetadata" (list . .Values.prometheusRule (include "berth.fullname" .)) | nindent 2 }}
spec:
  groups:
    - name: {{ include "berth.clusterName" . }}
      rules:
        {{- if not .Values.shadow }}
        - alert: BerthNoLeader
          expr: absent(berth_leader{ {{- $release -}} } == 1)
          for: 2m
          labels:
            severity: critical
            namespace: {{ .Release.Namespace | quote }}
            job: {{ $job }}
          annotations:
            summary: No replica of {{ .Values.schedulerName }} is leading, so its pods stay pending.
        {{- end }}
        - alert: BerthPodPendingTooLong
          expr: max by (namespace, job) (berth_oldest_pending_pod_seconds{ {{- $release -}} }) > 900
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A pod has waited {{ "{{ $value | humanizeDuration }}" }} for a node.
        - alert: BerthBindErrors
          expr: sum by (namespace, job, profile) (rate(berth_bind_errors_total{ {{- $release -}} }[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Bindings of profile {{ "{{ $labels.profile }}" }} keep failing.
        - alert: BerthWatchStale
          expr: berth_informer_staleness_seconds{ {{- $release -}} } > 90
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Replica {{ "{{ $labels.instance }}" }} has an old view of {{ "{{ $labels.resource }}" }}.
        - alert: BerthPluginErrors
          expr: sum by (namespace, job, plugin, extension_point) (rate(berth_plugin_errors_total{ {{- $release -}} }[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Plugin {{ "{{ $labels.plugin }}" }} keeps failing in {{ "{{ $labels.extension_point }}" }}.
        - alert: BerthKubeletRejections
          {{- /* A series starts at its first rejection, which `increase` alone would miss. */}}
          {{- $rejections := printf "berth_kubelet_rejections_total{%s}" $release }}
          expr: >-
            sum by (namespace, job, reason) (
            ({{ $rejections }} unless last_over_time({{ $rejections }}[1h] offset 15m))
            or increase({{ $rejections }}[15m])
            ) > 0
          labels:
            severity: warning
          annotations:
            summary: A kubelet refused a pod that berth had bound, with the reason {{ "{{ $labels.reason }}" }}.
        - alert: BerthTeamBelowMin
          expr: max by (namespace, job, team, resource) (berth_team_below_min_seconds{ {{- $release -}} }) > 1800
          labels:
            severity: warning
          annotations:
            summary: Team {{ "{{ $labels.team }}" }} has waited {{ "{{ $value | humanizeDuration }}" }} for its min of {{ "{{ $labels.resource }}" }}.
        {{- if and (or .Values.webhook.enabled (include "berth.gangJobs" .)) (ne (toString .Values.controller.replicaCount) "0") }}
        {{- $job = include "berth.controllerName" . }}
        {{- $release = printf "namespace=%q, job=%q" .Release.Namespace $job }}
        - alert: BerthControllerDown
          expr: absent(berth_controller_ready{ {{- $release -}} } == 1)
          for: 5m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | quote }}
            job: {{ $job }}
          annotations:
            summary: No replica of the controller is ready, so gang Jobs wait and the webhook routes no pods.
        - alert: BerthControllerRestarting
          expr: changes(process_start_time_seconds{ {{- $release -}} }[30m]) > 2
          labels:
            severity: warning
          annotations:
            summary: The controller {{ "{{ $labels.instance }}" }} keeps restarting.
        {{- end }}
{{- end }}
