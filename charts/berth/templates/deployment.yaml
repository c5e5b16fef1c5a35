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
            - --listen=:10259
            - --log-level={{ .Values.logLevel }}
          {{- include "berth.schedulerContainer" . | nindent 10 }}
          ports:
            - name: metrics
              containerPort: 10259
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
