{{- /*
Not in crds/, which no value can switch and no upgrade installs. A definition is rendered if the cluster lacks it or
this release made it: leaving out one of our own would have the next upgrade disown it.
*/}}
{{- $install := toString .Values.installCRDs }}
{{- $seesCluster := and (eq $install "auto") (lookup "v1" "Namespace" "" "kube-system") }}
{{- if or (eq $install "true") $seesCluster }}
{{- $ours := list .Release.Namespace .Release.Name }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $existing := lookup $definition.apiVersion $definition.kind "" $definition.metadata.name }}
{{- $notes := dig "metadata" "annotations" dict $existing }}
{{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
{{- if or (not $existing) (deepEqual $owner $ours) }}
{{- /* Deleting a definition deletes every object of its kind. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $definition.metadata "annotations" $keep }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
{{- end }}
