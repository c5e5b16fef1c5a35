{{- $name := include "berth.fullname" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "scheduler" $name) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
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
      labels:
        {{- include "berth.labels" (list . "scheduler") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "berth.network" .Values.hostNetwork | nindent 6 }}
      {{- include "berth.pod" . | nindent 6 }}
      {{- include "berth.spread" (list . "scheduler") | nindent 6 }}
      containers:
        - name: scheduler
          args:
            - run
            - --config=/etc/berth/config.yaml
            {{- if .Values.plugins }}
            - --plugin-dir=/etc/berth
            {{- end }}
            - --listen=:{{ include "berth.metricsPort" . }}
            - --log-level={{ .Values.logLevel }}
          {{- include "berth.schedulerContainer" . | nindent 10 }}
          ports:
            - name: metrics
              containerPort: {{ include "berth.metricsPort" . }}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
      {{- include "berth.schedulerVolumes" (list . (include "berth.configName" .)) | nindent 6 }}
---
{{ include "berth.disruptionBudget" (list . "scheduler" $name) }}
