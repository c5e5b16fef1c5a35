{{- $targets := list (list "scheduler" (include "berth.metricsName" .) (include "berth.fullname" .) (include "berth.metricsPort" .)) }}
{{- if or .Values.webhook.enabled (include "berth.gangJobs" .) }}
  {{- $name := include "berth.controllerName" . }}
  {{- $targets = append $targets (list "controller" $name $name (include "berth.controllerMetricsPort" .)) }}
{{- end }}
{{- range $targets }}
{{- $component := index . 0 }}{{ $service := index . 1 }}{{ $monitor := index . 2 }}{{ $port := index . 3 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ $component $service) | nindent 2 }}
spec:
  # Each replica has its own series, and one that is not ready has the most telling ones.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selectorLabels" (list $ $component) | nindent 4 }}
  ports:
    - name: metrics
      port: {{ $port }}
      targetPort: metrics
{{- if $.Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.monitoringMetadata" (list $ $.Values.serviceMonitor $monitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
{{- end }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $dashboard := print (include "berth.fullname" .) "-dashboard" }}
  {{- include "berth.monitoringMetadata" (list . .Values.grafanaDashboard $dashboard) | nindent 2 }}
data:
  berth.json: |
    {{- .Files.Get "dashboards/berth.json" | trim | nindent 4 }}
{{- end }}
