{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.podMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- mergeOverwrite (include "berth.labels" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
What all pods of the release share. With berth.container, it meets the `restricted` Pod Security level.
Takes (list $ COMPONENT).
*/}}
{{- define "berth.pod" -}}
{{- $root := first . -}}
{{- $spec := pick $root.Values "imagePullSecrets" "priorityClassName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" | deepCopy -}}
{{- if has (last .) (list "check" "cleanup") -}}
  {{- /* A rule that keeps berth's pods apart must not leave a hook without a node. */ -}}
  {{- $_ := set $spec "affinity" (omit ($spec.affinity | default dict) "podAntiAffinity") -}}
{{- else if not (or $spec.priorityClassName $root.Values.shadow) -}}
  {{- /* Hooks do without the chart's class, since they may run before it is made or after it is deleted. */ -}}
  {{- $_ := set $spec "priorityClassName" (include "berth.priorityClassName" $root) -}}
{{- end -}}
{{- if include "berth.taints" $root -}}
  {{- $toleration := dict "key" (include "berth.taintKey" $root) "operator" "Exists" "effect" "NoSchedule" -}}
  {{- $_ := set $spec "tolerations" (append ($spec.tolerations | default list) $toleration) -}}
{{- end -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
enableServiceLinks: false
securityContext:
  {{- mergeOverwrite $restricted ($root.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- range $field, $value := $spec }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.container" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ include "berth.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [berth]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- mergeOverwrite $restricted (.Values.securityContext | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* The scheduler and the controller serve the same routes, on the port named metrics. */}}
{{- define "berth.probes" -}}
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
{{- end }}

{{/* Replicas prefer different nodes and zones, and still start on a one-node cluster. Takes (list $ COMPONENT). */}}
{{- define "berth.spread" -}}
topologySpreadConstraints:
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "berth.selectorLabels" $ | nindent 8 }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT NAME). */}}
{{- define "berth.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" (initial .) | nindent 6 }}
{{- end }}

{{/* The flags that `berth run` and `berth check` share. */}}
{{- define "berth.schedulerFlags" -}}
- --config=/etc/berth/config.yaml
{{- with .Values.preset }}
- --preset={{ . }}
{{- end }}
{{- with .Values.shadow }}
- --shadow={{ . }}
{{- end }}
{{- if .Values.plugins }}
- --plugin-dir=/etc/berth
{{- end }}
{{- if not (include "berth.taints" .) }}
- --no-preemption-taint
{{- end }}
- --log-level={{ .Values.logLevel }}
{{- with .Values.extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* `berth run` and `berth check` get the same environment and files, or the check would prove nothing. */}}
{{- define "berth.schedulerContainer" -}}
{{ include "berth.container" . }}
{{- $given := list }}
{{- range .Values.extraEnv }}{{ $given = append $given .name }}{{ end }}
env:
  {{- /* berth finds its own pods by these. Server-side apply refuses a name that extraEnv repeats. */}}
  {{- range $name, $field := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" }}
  {{- if not (has $name $given) }}
  - name: {{ $name }}
    valueFrom:
      fieldRef:
        fieldPath: {{ $field }}
  {{- end }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
volumeMounts:
  - name: config
    mountPath: /etc/berth
    readOnly: true
  - name: tmp
    mountPath: /tmp
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ CONFIGMAP). */}}
{{- define "berth.schedulerVolumes" -}}
volumes:
  - name: config
    configMap:
      name: {{ last . }}
  - name: tmp
    emptyDir: {}
  {{- with (first .).Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
