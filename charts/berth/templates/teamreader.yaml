{{- /* Teams belong to no namespace, so only a ClusterRoleBinding to this role or to `view` lets anybody read them. */ -}}
{{- if not .Values.shadow -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.clusterName" . }}-team-reader
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [berth.scheduler]
    resources: [teams]
    verbs: [get, list, watch]
{{- end }}
