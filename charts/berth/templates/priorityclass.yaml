{{- /* Not system-cluster-critical, which GKE's quota refuses outside kube-system. */}}
{{- if not (or .Values.priorityClassName .Values.shadow) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.priorityClassName" . }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
# The highest value that is not reserved for the system.
value: 1000000000
description: For the pods of the scheduler {{ .Values.schedulerName }} itself, not for the pods that it places.
{{- end }}
