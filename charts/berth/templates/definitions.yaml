{{- /* These are not in crds/, which no value can switch and no upgrade installs. */}}
{{- range include "berth.definitions" . | fromJson }}
---
{{ toYaml . }}
{{- end }}
