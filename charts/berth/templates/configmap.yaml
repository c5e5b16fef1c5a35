{{- $fullname := include "berth.fullname" . }}
{{- $current := include "berth.configName" . }}

{{- /* One that exists is immutable, so it keeps its content even if a post-renderer once altered that. */}}
{{- $existing := lookup "v1" "ConfigMap" .Release.Namespace $current }}
{{- $configs := dict $current ($existing.data | default (include "berth.files" . | fromJson)) }}

{{- /*
Helm deletes what a new revision leaves out, but the old pods need their ConfigMap to restart until the new
ones are ready, which may be never. So each revision also holds the ConfigMaps that are still in use.
*/}}
{{- $users := list }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace $fullname }}
  {{- $users = append $users . }}
  {{- range (lookup "apps/v1" "ReplicaSet" $.Release.Namespace "").items }}
    {{- if or .spec.replicas .status.replicas }}
      {{- $users = append $users . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $users }}
  {{- range .spec.template.spec.volumes }}
    {{- $name := dig "configMap" "name" "" . }}
    {{- if and (regexMatch (printf "^%s-config-[0-9a-f]{10}$" $fullname) $name) (not (hasKey $configs $name)) }}
      {{- with lookup "v1" "ConfigMap" $.Release.Namespace $name }}
        {{- $_ := set $configs $name .data }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $data := $configs }}
---
apiVersion: v1
kind: ConfigMap
{{ include "berth.configData" $data }}
metadata:
  {{- include "berth.metadata" (list $ "scheduler" $name) | nindent 2 }}
  annotations:
    # Argo CD renders without reading the cluster. This keeps an old config until the new pods are healthy.
    argocd.argoproj.io/sync-options: PruneLast=true
immutable: true
{{- end }}
