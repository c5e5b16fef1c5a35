{{- /*
A scheduler that is stopped in the middle of a preemption may leave its taint on a node. This hook runs once the release's
own objects are deleted, so it brings all that it needs.
*/}}
{{- if include "berth.taints" . }}
{{- $name := print (include "berth.fullname" .) "-cleanup" }}
{{- $clusterName := print (include "berth.clusterName" .) "-cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $clusterWide := dict "name" $clusterName "labels" (include "berth.labels" (list . "cleanup") | fromYaml) "annotations" $hook -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "cleanup" $name) | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $clusterWide | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $clusterWide | nindent 2 }}
{{ include "berth.grant" (list . "ClusterRole" $clusterName $name) }}
---
{{ include "berth.taintPolicy" (list . $clusterWide $name) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" (list . "cleanup" $name) | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  # A pod that cannot start fails the Job within Helm's default timeout.
  activeDeadlineSeconds: 120
  # A failed Job stays for its log.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- include "berth.podMetadata" (list . "cleanup") | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "berth.network" .Values.hostNetwork | nindent 6 }}
      {{- include "berth.pod" (list . "cleanup") | nindent 6 }}
      containers:
        - name: cleanup
          args:
            - cleanup
            - --scheduler-name={{ include "berth.taintOwner" . }}
          {{- include "berth.container" . | nindent 10 }}
          {{- /* A literal may name a proxy or the API server. What a reference points to may be deleted by now. */}}
          {{- $literals := list }}
          {{- range .Values.extraEnv }}
            {{- if not .valueFrom }}{{ $literals = append $literals . }}{{ end }}
          {{- end }}
          {{- with $literals }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
{{- end }}
