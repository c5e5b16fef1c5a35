{{- if .Values.webhook.enabled }}
{{- $name := include "berth.webhookName" . }}
{{- $secret := include "berth.webhookSecret" . }}
{{- $tls := .Values.webhook.tls }}
{{- $caBundle := b64enc $tls.caBundle }}
{{- if and $tls.certManager $tls.existingSecret }}
  {{- fail "webhook.tls: set certManager or existingSecret, not both" }}
{{- else if ne (empty $tls.existingSecret) (empty $tls.caBundle) }}
  {{- fail "webhook.tls: existingSecret and caBundle go together; set both" }}
{{- else if and $tls.caBundle (not (contains "-----BEGIN CERTIFICATE-----" $tls.caBundle)) }}
  {{- fail "webhook.tls.caBundle: expected PEM text, as from --set-file webhook.tls.caBundle=ca.crt" }}
{{- end }}

{{- if not (or $tls.certManager $tls.existingSecret) }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $data }}
  {{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
  {{- $ca := genCA (print $name "-ca") 3650 }}
  {{- $cert := genSignedCert $name nil (list $host) 3650 $ca }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "berth.metadata" (list . "controller" $secret) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list . "controller" $name) | nindent 2 }}
spec:
  selector:
    {{- include "berth.selectorLabels" (list . "controller") | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.webhook.port }}
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "berth.clusterName" . }}
  labels:
    {{- include "berth.labels" (list . "controller") | nindent 4 }}
  {{- if $tls.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: scheduler-name.berth.scheduler
    admissionReviewVersions: [v1]
    sideEffects: None
    # If the controller is down, pods are created as written and the default scheduler takes them.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        port: {{ .Values.webhook.port }}
        path: /scheduler-name
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        berth.scheduler/default: "true"
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
{{- end }}
