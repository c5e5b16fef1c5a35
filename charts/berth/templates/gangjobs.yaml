{{- if include "berth.gangJobs" . }}
{{- $account := include "berth.controllerName" . }}
{{- $name := print (include "berth.clusterName" .) ":controller" }}
{{- $metadata := dict "name" $name "labels" (include "berth.labels" (list . "controller") | fromYaml) | toYaml }}
{{- $policy := print (include "berth.clusterName" .) ".controller" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata | nindent 2 }}
{{ include "berth.grant" (list . "ClusterRole" $name $account) }}
---
# RBAC cannot limit a patch to labels, and whoever may change a pod's image may run code in it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels:
    {{- include "berth.labels" (list . "controller") | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "Job")
      message: the berth controller may change only the metadata of Jobs' pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels:
    {{- include "berth.labels" (list . "controller") | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
