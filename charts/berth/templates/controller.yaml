{{- $webhook := .Values.webhook.enabled }}
{{- if or $webhook (include "berth.gangJobs" .) }}
{{- $hostNetwork := or .Values.controller.hostNetwork (and $webhook .Values.webhook.hostNetwork) | default false }}
{{- $metricsPort := include "berth.controllerMetricsPort" . }}
{{- if and $webhook (eq $metricsPort (toString .Values.webhook.port)) }}
  {{- fail (printf "controller.metricsPort and webhook.port are both %s; change one" $metricsPort) }}
{{- end }}
{{- $name := include "berth.controllerName" . }}
{{- $metadata := include "berth.metadata" (list . "controller" $name) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- if $webhook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.schedulerName | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
{{ include "berth.grant" (list . "Role" $name $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicaCount }}
  # A pod that crashes just after it turns ready must not replace a working one.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    {{- /* A node's port fits one pod, so there may be no room for an extra one. */}}
    rollingUpdate:
      maxSurge: {{ ternary 0 1 $hostNetwork }}
      maxUnavailable: {{ ternary 1 0 $hostNetwork }}
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" (list . "controller") | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list . "controller") | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "berth.network" $hostNetwork | nindent 6 }}
      {{- include "berth.pod" (list . "controller") | nindent 6 }}
      {{- include "berth.spread" (list . "controller") | nindent 6 }}
      containers:
        - name: controller
          args:
            - controller
            - --{{ if not (include "berth.gangJobs" .) }}no-{{ end }}gang-jobs
            {{- if $webhook }}
            - --scheduler-name={{ .Values.schedulerName }}
            - --lease={{ .Release.Namespace }}/{{ .Values.schedulerName }}
            - --cert-dir=/etc/berth/tls
            - --listen=:{{ .Values.webhook.port }}
            {{- end }}
            - --metrics-listen=:{{ $metricsPort }}
            - --log-level={{ .Values.logLevel }}
          {{- include "berth.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- with .Values.controller.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "berth.probes" . | nindent 10 }}
          ports:
            - name: metrics
              containerPort: {{ $metricsPort }}
          {{- if $webhook }}
            - name: webhook
              containerPort: {{ .Values.webhook.port }}
          # Keep answering until the API server has dropped this endpoint.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - name: tls
              mountPath: /etc/berth/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ include "berth.webhookSecret" . | quote }}
          {{- end }}
---
{{ include "berth.disruptionBudget" (list . "controller" $name) }}
{{- end }}
