{{- $name := include "berth.metricsName" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list . "scheduler" $name) | nindent 2 }}
spec:
  # Each replica has its own series, and one that is not ready has the most telling ones.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selectorLabels" (list . "scheduler") | nindent 4 }}
  ports:
    - name: metrics
      port: {{ include "berth.metricsPort" . }}
      targetPort: metrics
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.monitoringMetadata" (list . .Values.serviceMonitor (include "berth.fullname" .)) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" (list . "scheduler") | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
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
