{{/* The rules of the scheduler's ClusterRole. Takes (dict "root" $). */}}
{{- define "berth.schedulerRules" }}
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if include "berth.taints" .root }}
  # The preemption taint. An admission policy refuses every other change.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  {{- end }}
  # Volumes
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Devices
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [list, watch]
  # From Kubernetes 1.36, allocating a claim also needs resourceclaims/binding.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
  # berth makes the claim of a pod whose extended resources are served by devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete]
  # Gangs and quota
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Other schedulers' descriptions of the network. berth also runs without these.
  - apiGroups: [kai.scheduler, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  # Volcano's older CRD has no status subresource, so the object itself is patched.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups/status]
    verbs: [patch]
  # Teams, and the Queues of Volcano and KAI that stand for them
  - apiGroups: [berth.scheduler]
    resources: [teams]
    verbs: [list, watch]
  - apiGroups: [berth.scheduler]
    resources: [teams/status]
    verbs: [patch]
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  # Operators' workloads, which tell the size of their gangs.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, watch]
  # These operators create no pods until their Volcano PodGroup is enqueued, so only the job shows whose it is.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
  {{- with .root.Values.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/*
A ServiceAccount with all that the scheduler may do. The pre-upgrade check gets a copy.
Takes (dict "root" $ "component" COMPONENT "suffix" NAME_SUFFIX "annotations" HOOK_ANNOTATIONS).
*/}}
{{- define "berth.schedulerIdentity" -}}
{{- $name := print (include "berth.fullname" .root) .suffix -}}
{{- $clusterName := print (include "berth.clusterName" .root) .suffix -}}
{{- $labels := include "berth.labels" (list .root .component) | fromYaml -}}
{{- $common := dict "labels" $labels -}}
{{- with .annotations }}{{ $_ := set $common "annotations" . }}{{ end -}}
{{- $namespaced := merge (dict "name" $name "namespace" .root.Release.Namespace) $common | toYaml -}}
{{- $clusterWide := merge (dict "name" $clusterName) $common | toYaml -}}
{{- $options := .root.Values.serviceAccount | default dict -}}
{{- $account := ternary $name (include "berth.serviceAccountName" .root) (ne .suffix "") -}}
{{- if or .suffix (dig "create" true $options) -}}
{{- $metadata := set (fromYaml $namespaced) "name" $account -}}
{{- with $options.annotations }}{{ $_ := merge $metadata (dict "annotations" .) }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
---
{{ end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $clusterWide | nindent 2 }}
rules:
{{- if .root.Values.shadow }}
  {{- include "berth.schedulerRules" . | include "berth.readOnly" | nindent 2 }}
{{- else }}
  {{- include "berth.schedulerRules" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $clusterWide | nindent 2 }}
{{ include "berth.grant" (list .root "ClusterRole" $clusterName $account) }}
{{- if not .root.Values.shadow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $namespaced | nindent 2 }}
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .root.Values.schedulerName | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $namespaced | nindent 2 }}
{{ include "berth.grant" (list .root "Role" $name $account) }}
{{- end }}
{{- if include "berth.taints" .root }}
---
{{ include "berth.taintPolicy" (list .root (fromYaml $clusterWide) $account) }}
{{- end }}
{{- end }}

{{/* The body of a binding. Takes (list $ ROLE_KIND ROLE SERVICE_ACCOUNT). */}}
{{- define "berth.grant" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ last . | quote }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
