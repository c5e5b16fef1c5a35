{{ include "berth.schedulerIdentity" (dict "root" . "component" "scheduler" "suffix" "") }}
