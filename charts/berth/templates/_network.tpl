{{/* Takes whether the pod is on its node's network. */}}
{{- define "berth.network" -}}
{{- if . -}}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- else -}}
dnsPolicy: ClusterFirst
{{- end -}}
{{- end }}

{{- define "berth.metricsPort" -}}
{{- .Values.metricsPort | default 10259 -}}
{{- end }}

{{- define "berth.controllerMetricsPort" -}}
{{- .Values.controller.metricsPort | default 10269 -}}
{{- end }}
