{{- /* Ingress only: the API server's address, and those that plugins call, differ from cluster to cluster. */}}
{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list . "scheduler" (include "berth.fullname" .)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selectorLabels" (list . "scheduler") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ include "berth.metricsPort" . }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if or .Values.webhook.enabled (include "berth.gangJobs" .) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list . "controller" (include "berth.controllerName" .)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selectorLabels" (list . "controller") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ include "berth.controllerMetricsPort" . }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- if .Values.webhook.enabled }}
    - ports:
        - port: {{ .Values.webhook.port }}
  {{- end }}
{{- end }}
{{- end }}
