{{- if and .Values.flowSchema.enabled (not .Values.shadow) }}
{{- $name := include "berth.clusterName" . }}
{{- $account := dict "name" (include "berth.serviceAccountName" .) "namespace" .Release.Namespace -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  type: Limited
  limited:
    # The share of workload-high, where kube-scheduler's requests go.
    nominalConcurrencyShares: 40
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
# The lower precedence is matched first, so a Lease renewal never waits behind bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-leader-election
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            {{- toYaml $account | nindent 12 }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ .Release.Namespace | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  matchingPrecedence: 850
  priorityLevelConfiguration:
    name: {{ $name }}
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            {{- toYaml $account | nindent 12 }}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
