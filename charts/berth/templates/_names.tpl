{{/* The stem of namespaced objects' names. It leaves room for a suffix within 63 characters. */}}
{{- define "berth.fullname" -}}
{{- $name := include "berth.prefixed" .Release.Name | replace "." "-" -}}
{{- if gt (len $name) 45 -}}
{{- printf "%s-%s" (trunc 36 $name) (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{/*
The stem of cluster-wide objects' names. It comes from schedulerName, so that Helm refuses a second release
with the same one: that would hold another Lease and compete for the same pods.
*/}}
{{- define "berth.clusterName" -}}
{{- include "berth.prefixed" .Values.schedulerName -}}
{{- end }}

{{- define "berth.prefixed" -}}
{{- ternary . (printf "berth-%s" .) (hasPrefix "berth" .) -}}
{{- end }}

{{/* The metrics Service, and so the `job` label that a ServiceMonitor gives to berth's series. */}}
{{- define "berth.metricsName" -}}
{{- include "berth.fullname" . }}-metrics
{{- end }}

{{- define "berth.controllerName" -}}
{{- include "berth.fullname" . }}-controller
{{- end }}

{{/* The webhook's Service, which its certificate names. */}}
{{- define "berth.webhookName" -}}
{{- include "berth.fullname" . }}-webhook
{{- end }}

{{/* cert-manager's Secret has its own name, so that it never takes over the one that Helm generated. */}}
{{- define "berth.webhookSecret" -}}
{{- $tls := .Values.webhook.tls -}}
{{- $tls.existingSecret | default (print (include "berth.webhookName" .) (ternary "-cert" "-tls" $tls.certManager)) -}}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.selectorLabels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.labels" -}}
{{ include "berth.selectorLabels" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* Name, namespace and labels of a namespaced object. Takes (list $ COMPONENT NAME). */}}
{{- define "berth.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "berth.labels" (initial .) | nindent 2 }}
{{- end }}

{{/* berth.metadata with the user's labels on top. Takes (list $ VALUES NAME). */}}
{{- define "berth.monitoringMetadata" -}}
{{- $metadata := include "berth.metadata" (list (first .) "scheduler" (last .)) | fromYaml -}}
{{- mergeOverwrite $metadata (dict "labels" ((index . 1).labels | default dict)) | toYaml -}}
{{- end }}

{{- define "berth.image" -}}
{{- $image := .Values.image -}}
{{- $suffix := regexFind "(:[^:/@]+)?(@.+)?$" $image.repository -}}
{{- $name := trimSuffix $suffix $image.repository -}}
{{- if $image.digest -}}
{{ $name }}@{{ $image.digest }}
{{- else if $image.tag -}}
{{ $name }}:{{ kindIs "string" $image.tag | ternary $image.tag (int64 $image.tag) }}
{{- else -}}
{{ $name }}{{ $suffix | default (print ":" .Chart.AppVersion) }}
{{- end -}}
{{- end }}
