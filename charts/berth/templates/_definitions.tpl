{{/*
The CRDs that this revision holds, by name, as JSON. They are those that the cluster lacks, and those that this release
made and nobody else has changed. scheduler-plugins has two of them too, and whoever installs its copy takes them over.
*/}}
{{- define "berth.definitions" -}}
{{- $install := toString .Values.installCRDs -}}
{{- $wanted := or (eq $install "true") (and (eq $install "auto") (lookup "v1" "Namespace" "" "kube-system")) -}}
{{- $wanted = and $wanted (not .Values.shadow) -}}
{{- /* Deleting a definition deletes every object of its kind. */ -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
{{- $held := dict -}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" -}}
  {{- $definition := $.Files.Get $path | fromYaml -}}
  {{- $name := $definition.metadata.name -}}
  {{- $live := lookup $definition.apiVersion $definition.kind "" $name -}}
  {{- $notes := dig "metadata" "annotations" dict $live -}}
  {{- if and $wanted (or (not $live) (include "berth.ownsDefinition" (list $ $live))) -}}
    {{- /* `kubectl apply --server-side` may overwrite, with no conflict, the fields that this annotation lists. */ -}}
    {{- $applied := dict "kubectl.kubernetes.io/last-applied-configuration" (toJson $definition) -}}
    {{- $_ := set $definition.metadata "annotations" (merge $applied $keep) -}}
    {{- $_ = set $held $name $definition -}}
  {{- else if and $live (ne (get $notes "helm.sh/resource-policy") "keep") (include "berth.heldDefinition" (list $ $live)) -}}
    {{- /*
    Helm deletes what a revision leaves out unless the live object says to keep it, and another release's apply wipes that
    annotation. So this revision holds the other's definition as it is, with the annotation, and the next leaves it out.
    */ -}}
    {{- $notes = merge (dict "helm.sh/resource-policy" "keep" "berth.scheduler/taken-over" "true") $notes -}}
    {{- $metadata := dict "name" $name "labels" ($live.metadata.labels | default dict) "annotations" $notes -}}
    {{- $_ := set $held $name (merge (dict "metadata" $metadata "spec" $live.spec) (pick $definition "apiVersion" "kind")) -}}
  {{- end -}}
{{- end -}}
{{- toJson $held -}}
{{- end }}

{{/* Empty unless this release made the definition and is alone in managing its spec. Takes (list $ LIVE_CRD). */}}
{{- define "berth.ownsDefinition" -}}
{{- $release := (first .).Release -}}
{{- $metadata := (last .).metadata -}}
{{- $notes := $metadata.annotations | default dict -}}
{{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") -}}
{{- $owns := and (deepEqual $owner (list $release.Namespace $release.Name)) (not (hasKey $notes "berth.scheduler/taken-over")) -}}
{{- range $metadata.managedFields -}}
  {{- $isHelm := hasKey (dig "fieldsV1" "f:metadata" "f:annotations" dict .) "f:meta.helm.sh/release-name" -}}
  {{- if and (dig "fieldsV1" "f:spec" dict .) (not $isHelm) -}}
    {{- $owns = false -}}
  {{- end -}}
{{- end -}}
{{- if $owns }}true{{ end -}}
{{- end }}

{{/* Empty unless the revision that is being replaced holds the definition. Takes (list $ LIVE_CRD). */}}
{{- define "berth.heldDefinition" -}}
{{- $release := (first .).Release -}}
{{- $crd := (last .).metadata -}}
{{- range (lookup "apps/v1" "Deployment" $release.Namespace "").items -}}
  {{- $labels := .metadata.labels | default dict -}}
  {{- $selector := include "berth.selectorLabels" (list (first $) "scheduler") | fromYaml -}}
  {{- $notes := .metadata.annotations | default dict -}}
  {{- if deepEqual $selector (pick $labels "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component") -}}
    {{- if hasKey $notes "berth.scheduler/definitions" -}}
      {{- if has $crd.name (get $notes "berth.scheduler/definitions" | splitList ",") }}true{{ end -}}
    {{- else if and (gt (int $crd.generation) 1) (hasSuffix ".scheduling.x-k8s.io" $crd.name) -}}
      {{- /* The first release of the chart had only these, and kept no list. Helm makes CRDs after accounts, and before Deployments. */ -}}
      {{- $account := lookup "v1" "ServiceAccount" $release.Namespace .metadata.name -}}
      {{- if gt $crd.creationTimestamp .metadata.creationTimestamp -}}
        {{- fail (printf "this upgrade might delete a CRD that others use; first run: kubectl annotate crd %s helm.sh/resource-policy=keep" $crd.name) -}}
      {{- else if ge $crd.creationTimestamp (dig "metadata" "creationTimestamp" "" $account) -}}
        true
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
