{{- $name := include "berth.fullname" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "scheduler" $name) | nindent 2 }}
  annotations:
    # The next upgrade reads which CRDs this revision holds.
    berth.scheduler/definitions: {{ include "berth.definitions" . | fromJson | keys | sortAlpha | join "," | quote }}
spec:
  {{- /* With no Lease, every replica would count every pod. */}}
  replicas: {{ if .Values.shadow }}{{ min 1 .Values.replicaCount }}{{ else }}{{ .Values.replicaCount }}{{ end }}
  # A pod that crashes just after it turns ready must not replace a working one.
  minReadySeconds: 10
  strategy:
    {{- if eq .Values.updateStrategy.type "Recreate" }}
    type: Recreate
    {{- else if and .Values.hostNetwork (has (dig "rollingUpdate" "maxUnavailable" 0 .Values.updateStrategy | toString) (list "0" "0%")) }}
    {{- /* A node's port fits one pod, so there may be no room for a new one until an old one has gone. */}}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    {{- else }}
    {{- toYaml .Values.updateStrategy | nindent 4 }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" (list . "scheduler") | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list . "scheduler") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.serviceAccountName" . | quote }}
      {{- include "berth.network" .Values.hostNetwork | nindent 6 }}
      {{- include "berth.pod" (list . "scheduler") | nindent 6 }}
      {{- include "berth.spread" (list . "scheduler") | nindent 6 }}
      containers:
        - name: scheduler
          args:
            - run
            - --listen=:{{ include "berth.metricsPort" . }}
            {{- include "berth.schedulerFlags" . | nindent 12 }}
          {{- include "berth.schedulerContainer" . | nindent 10 }}
          ports:
            - name: metrics
              containerPort: {{ include "berth.metricsPort" . }}
          {{- include "berth.probes" . | nindent 10 }}
      {{- include "berth.schedulerVolumes" (list . (include "berth.configName" .)) | nindent 6 }}
---
{{ include "berth.disruptionBudget" (list . "scheduler" $name) }}
