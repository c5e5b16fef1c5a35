{{- /*
`berth check` with the new image, config and plugins, before an upgrade touches anything. Hooks run before the release's
RBAC is updated, so the check has its own copy of the new rules: else no upgrade could add a permission.
*/}}
{{- $name := print (include "berth.fullname" .) "-check" }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{ include "berth.schedulerIdentity" (dict "root" . "component" "check" "suffix" "-check" "annotations" $hook) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "berth.configData" (include "berth.files" . | fromJson) }}
metadata:
  {{- include "berth.metadata" (list . "check" $name) | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" (list . "check" $name) | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # An image that cannot be pulled fails the Job within Helm's default timeout.
  activeDeadlineSeconds: 240
  # A failed Job stays for its log. Helm does not remove hooks at uninstall.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- include "berth.podMetadata" (list . "check") | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "berth.network" .Values.hostNetwork | nindent 6 }}
      {{- include "berth.pod" (list . "check") | nindent 6 }}
      containers:
        - name: check
          args:
            - check
            {{- include "berth.schedulerFlags" . | nindent 12 }}
          {{- include "berth.schedulerContainer" . | nindent 10 }}
      {{- include "berth.schedulerVolumes" (list . $name) | nindent 6 }}
