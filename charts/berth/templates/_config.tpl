{{/* The KubeSchedulerConfiguration: the `config` value, completed from the other values. */}}
{{- define "berth.config" -}}
{{- $name := .Values.schedulerName -}}
{{- if has $name (list "default-scheduler" "kube-scheduler") -}}
  {{- fail (printf "schedulerName: %s belongs to the cluster's own scheduler; choose another name" $name) -}}
{{- end -}}
{{- if and .Values.preset .Values.binPacking -}}
  {{- fail "preset and binPacking are both set, and binPacking would replace the preset's packing by GPUs; remove binPacking" -}}
{{- end -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $config = merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") -}}

{{- /* RBAC and the webhook name this Lease, and a rolling update runs two pods at once even with one replica. */ -}}
{{- $election := $config.leaderElection | default dict -}}
{{- range $field, $value := dict "leaderElect" true "resourceName" $name "resourceNamespace" .Release.Namespace -}}
  {{- if and (hasKey $election $field) (ne (toString (get $election $field)) (toString $value)) -}}
    {{- fail (printf "config.leaderElection.%s: the chart sets this to %v; remove it" $field $value) -}}
  {{- end -}}
  {{- $_ := set $election $field $value -}}
{{- end -}}
{{- $_ := set $config "leaderElection" $election -}}

{{- $_ = set $config "profiles" ($config.profiles | default (list dict)) -}}
{{- $names := list -}}
{{- $main := dict -}}
{{- range $profile := $config.profiles -}}
  {{- $_ := set $profile "schedulerName" ($profile.schedulerName | default $name) -}}
  {{- $names = append $names $profile.schedulerName -}}
  {{- if eq $profile.schedulerName $name -}}
    {{- $main = $profile -}}
  {{- end -}}
  {{- if $.Values.binPacking -}}
    {{- include "berth.applyBinPacking" $profile -}}
  {{- end -}}
  {{- with $.Values.nodePool -}}
    {{- include "berth.applyNodePool" (list $profile .) -}}
  {{- end -}}
{{- end -}}
{{- if not (has $name $names) -}}
  {{- fail (printf "config.profiles: none is named %s; set schedulerName to one of: %s" $name (join ", " $names)) -}}
{{- end -}}
{{- range $extra := .Values.extraSchedulerNames -}}
  {{- if has $extra (list "default-scheduler" "kube-scheduler") -}}
    {{- fail (printf "extraSchedulerNames: %s belongs to the cluster's own scheduler" $extra) -}}
  {{- else if has $extra $names -}}
    {{- fail (printf "extraSchedulerNames: there is already a profile named %s" $extra) -}}
  {{- end -}}
  {{- $names = append $names $extra -}}
  {{- $_ := set $config "profiles" (append $config.profiles (set (deepCopy $main) "schedulerName" $extra)) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{/* What pods have in /etc/berth, as JSON: the config and the plugins' source. */}}
{{- define "berth.files" -}}
{{- $files := dict "config.yaml" (print (include "berth.config" .) "\n") -}}
{{- range $name, $source := .Values.plugins -}}
  {{- $file := print (trimSuffix ".py" $name) ".py" -}}
  {{- if hasKey $files $file -}}
    {{- fail (printf "plugins: %s is given twice, with and without .py" $file) -}}
  {{- else if kindIs "string" $source -}}
    {{- $_ := set $files $file $source -}}
  {{- end -}}
{{- end -}}
{{- /* A post-renderer may move the last file to the end of its document, where Helm changes blank lines. */ -}}
{{- $last := keys $files | sortAlpha | last -}}
{{- if regexMatch "(^|\\n)\\s*\\n$" (get $files $last) -}}
  {{- $_ := set $files (print $last ".end") "" -}}
{{- end -}}
{{- toJson $files -}}
{{- end }}

{{/*
A ConfigMap's files, for any place but the end of its document. Helm trims the end of a document around a post-renderer,
which would cost a block of text its last newline. A quoted line is also safe from renderers that edit text.
*/}}
{{- define "berth.configData" -}}
data:
  {{- range $file, $text := . }}
  {{ $file }}: {{ quote $text }}
  {{- end }}
{{- end }}

{{- define "berth.configName" -}}
{{- include "berth.fullname" . }}-config-{{ include "berth.files" . | sha256sum | trunc 10 }}
{{- end }}

{{/*
Changes a profile in place. The balance score can cancel out what MostAllocated prefers, and the built-in
default topology spread outweighs it, so both go. Constraints that a pod or the profile states still hold.
*/}}
{{- define "berth.applyBinPacking" -}}
{{- include "berth.setPluginArg" (list . "binPacking" "NodeResourcesFit" "scoringStrategy" (dict "type" "MostAllocated")) -}}
{{- $disabled := append (dig "plugins" "score" "disabled" list .) (dict "name" "NodeResourcesBalancedAllocation") -}}
{{- $_ := mergeOverwrite . (dict "plugins" (dict "score" (dict "disabled" (uniq $disabled)))) -}}
{{- $spreads := false -}}
{{- range .pluginConfig -}}
  {{- $spreads = or $spreads (eq (toString .name) "PodTopologySpread") -}}
{{- end -}}
{{- if not $spreads -}}
  {{- include "berth.setPluginArg" (list . "binPacking" "PodTopologySpread" "defaultingType" "List") -}}
{{- end -}}
{{- end }}

{{/* Changes a profile in place. Takes (list PROFILE LABELS). */}}
{{- define "berth.applyNodePool" -}}
{{- $expressions := list -}}
{{- range $key, $value := last . -}}
  {{- $expressions = append $expressions (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $selector := dict "nodeSelectorTerms" (list (dict "matchExpressions" $expressions)) -}}
{{- $affinity := dict "requiredDuringSchedulingIgnoredDuringExecution" $selector -}}
{{- include "berth.setPluginArg" (list (first .) "nodePool" "NodeAffinity" "addedAffinity" $affinity) -}}
{{- end }}

{{/* Sets one argument of a plugin, and keeps its others. Takes (list PROFILE CHART_VALUE PLUGIN ARGUMENT VALUE). */}}
{{- define "berth.setPluginArg" -}}
{{- $profile := index . 0 }}{{ $source := index . 1 }}{{ $plugin := index . 2 }}{{ $argument := index . 3 -}}
{{- $args := dict -}}
{{- $entries := list -}}
{{- range $profile.pluginConfig -}}
  {{- if eq (toString .name) $plugin -}}
    {{- $args = .args | default dict -}}
  {{- else -}}
    {{- $entries = append $entries . -}}
  {{- end -}}
{{- end -}}
{{- if hasKey $args $argument -}}
  {{- fail (printf "%s and config both set %s's %s in profile %s; remove one" $source $plugin $argument $profile.schedulerName) -}}
{{- end -}}
{{- $_ := set $profile "pluginConfig" (append $entries (dict "name" $plugin "args" (set $args $argument (last .)))) -}}
{{- end }}
