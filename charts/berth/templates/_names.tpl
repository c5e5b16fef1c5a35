{{/* The stem of namespaced objects' names. It leaves room for a suffix within 63 characters. */}}
{{- define "berth.fullname" -}}
{{- $prefix := .Values.nameOverride | default "berth" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" $prefix .Release.Name) (hasPrefix $prefix .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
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
{{- $name := .Values.schedulerName -}}
{{- ternary $name (printf "berth-%s" $name) (hasPrefix "berth" $name) -}}
{{- end }}

{{/*
`helm upgrade --reuse-values` renders with an older chart's defaults. So here and elsewhere, a value that the first
release of the chart lacked may be missing, and its default is repeated where it is read.
*/}}
{{- define "berth.serviceAccountName" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- $fullname := include "berth.fullname" . -}}
{{- if not (or $account.name (dig "create" true $account)) -}}
  {{- fail "serviceAccount.name: name the account to use, or set serviceAccount.create" -}}
{{- end -}}
{{- range list "check" "cleanup" "controller" -}}
  {{- if eq ($account.name | default "") (printf "%s-%s" $fullname .) -}}
    {{- fail (printf "serviceAccount.name: the chart makes %s for another purpose; choose another name" $account.name) -}}
  {{- end -}}
{{- end -}}
{{- $account.name | default $fullname -}}
{{- end }}

{{/* The class that the chart makes if the values name none. */}}
{{- define "berth.priorityClassName" -}}
{{- include "berth.clusterName" . }}-system
{{- end }}

{{/* The metrics Service, and so the `job` label that a ServiceMonitor gives to berth's series. */}}
{{- define "berth.metricsName" -}}
{{- include "berth.fullname" . }}-metrics
{{- end }}

{{/* Also the controller's metrics Service, and so the `job` label of its series. */}}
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

{{/*
No value changes these. A Deployment's selector is immutable, and berth finds its own pods and config by them.
Takes (list $ COMPONENT).
*/}}
{{- define "berth.selectorLabels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.labels" -}}
{{- $root := first . -}}
{{- $selector := include "berth.selectorLabels" . | fromYaml -}}
{{- range $value := list "commonLabels" "podLabels" -}}
  {{- range $key, $_ := $selector -}}
    {{- if hasKey (get $root.Values $value | default dict) $key -}}
      {{- fail (printf "%s: the chart sets %s; remove it" $value $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $version := dict "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- mergeOverwrite $selector $version ($root.Values.commonLabels | default dict) | toYaml -}}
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
{{- /* As in Docker, the first part of a name is a registry if it looks like a host. */ -}}
{{- if and (.Values.global).imageRegistry (not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" $name)) -}}
  {{- $name = printf "%s/%s" (trimSuffix "/" .Values.global.imageRegistry) $name -}}
{{- end -}}
{{- if $image.digest -}}
{{ $name }}@{{ $image.digest }}
{{- else if $image.tag -}}
{{ $name }}:{{ kindIs "string" $image.tag | ternary $image.tag (int64 $image.tag) }}
{{- else -}}
{{ $name }}{{ $suffix | default (print ":" .Chart.AppVersion) }}
{{- end -}}
{{- end }}
