{{/* Empty unless berth may taint nodes while it preempts. */}}
{{- define "berth.taints" -}}
{{- if and (dig "enabled" true (.Values.preemptionTaint | default dict)) (not .Values.shadow) }}true{{ end -}}
{{- end }}

{{- define "berth.taintPrefix" -}}
status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-
{{- end }}

{{/* The scheduler name that the taint carries, which is the first profile's. */}}
{{- define "berth.taintOwner" -}}
{{- (include "berth.config" . | fromYaml).profiles | first | dig "schedulerName" "" -}}
{{- end }}

{{/* This must shorten a long name exactly as the scheduler does. */}}
{{- define "berth.taintKey" -}}
{{- $owner := include "berth.taintOwner" . -}}
{{- $prefix := include "berth.taintPrefix" . -}}
{{- $name := print (base $prefix) $owner -}}
{{- if gt (len $name) 63 -}}
  {{- $name = printf "%s-%s" (trunc 54 $name) (sha256sum $owner | trunc 8) -}}
{{- end -}}
{{- dir $prefix }}/{{ $name -}}
{{- end }}

{{/*
RBAC cannot limit a patch to taints, and whoever may change a node's labels may draw any pod to it. So each account that
may patch nodes comes with this policy. Takes (list $ METADATA SERVICE_ACCOUNT).
*/}}
{{- define "berth.taintPolicy" -}}
{{- $metadata := deepCopy (index . 1) -}}
{{- $_ := set $metadata "name" (print $metadata.name ".taints") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: from-berth
      expression: request.userInfo.username == "system:serviceaccount:{{ (first .).Release.Namespace }}:{{ last . }}"
  variables:
    - name: otherTaints
      expression: >-
        [object, oldObject].map(node, node.spec.?taints.orValue([]).filter(taint,
        !(taint.key.startsWith("{{ include "berth.taintPrefix" . }}") &&
        taint.effect == "NoSchedule")))
  validations:
    {{- $message := "berth may change nothing on a node but its own NoSchedule taints" }}
    - expression: variables.otherTaints[0] == variables.otherTaints[1]
      message: {{ $message }}
    {{- /* Fields are compared whatever their names, so that those of a newer Kubernetes are covered too. */}}
    {{- range $part, $free := dict "spec" "taints" "metadata" "managedFields" }}
    - expression: >-
        [dyn(object.{{ $part }}), dyn(oldObject.{{ $part }})].all(fields, fields.all(field, field == "{{ $free }}" ||
        dyn(object.{{ $part }})[?field] == dyn(oldObject.{{ $part }})[?field]))
      message: {{ $message }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $metadata.name }}
  validationActions: [Deny]
{{- end }}
