{{- /* A long-lived authority signs the serving certificate, so that renewing it leaves the caBundle valid. */}}
{{- if and .Values.webhook.enabled .Values.webhook.tls.certManager }}
{{- $name := include "berth.webhookName" . -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.metadata" (list . "controller" (print $name "-root")) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "controller" (print $name "-ca")) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  duration: 87600h0m0s
  secretName: {{ $name }}-ca
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.metadata" (list . "controller" (print $name "-ca")) | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "controller" $name) | nindent 2 }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ include "berth.webhookSecret" . }}
  issuerRef:
    name: {{ $name }}-ca
{{- end }}
