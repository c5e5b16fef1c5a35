{{/*
With the value `shadow`, the release is one pod that may only read. It makes nothing that acts on other pods: no controller,
CRD, admission policy, priority class or share of the API server.
*/}}

{{/* Empty unless the controller makes gangs of Jobs. */}}
{{- define "berth.gangJobs" -}}
{{- if and .Values.shadow .Values.webhook.enabled -}}
  {{- fail "shadow and webhook.enabled are both set, and the webhook would send pods to a scheduler that binds none; remove one" -}}
{{- end -}}
{{- if and .Values.gangJobs.enabled (not .Values.shadow) }}true{{ end -}}
{{- end }}

{{/* RBAC rules, as YAML, with only the verbs that read. Takes them as YAML. */}}
{{- define "berth.readOnly" -}}
{{- $kept := list -}}
{{- range $rule := fromYamlArray . -}}
  {{- $verbs := list -}}
  {{- range list "get" "list" "watch" -}}
    {{- if or (has . $rule.verbs) (has "*" $rule.verbs) }}{{ $verbs = append $verbs . }}{{ end -}}
  {{- end -}}
  {{- if $verbs }}{{ $kept = append $kept (set $rule "verbs" $verbs) }}{{ end -}}
{{- end -}}
{{- toYaml $kept -}}
{{- end }}
