{{- /* Takes (list $ name namespace component rules). */}}
{{- define "agentws.grant" -}}
{{- $root := index . 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ index . 1 }}
  namespace: {{ index . 2 | quote }}
  labels:
    {{- include "agentws.labels" $root | nindent 4 }}
rules:
  {{- include (index . 4) $root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ index . 1 }}
  namespace: {{ index . 2 | quote }}
  labels:
    {{- include "agentws.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: agentws-{{ index . 3 }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}

{{- define "agentws.rollouts.gatewayRules" -}}
# An admission policy narrows patch to three annotations.
- apiGroups: [agentws.dev]
  resources: [agentrollouts]
  verbs: [get, list, create, patch]
{{- end }}

{{- define "agentws.rollouts.operatorRules" -}}
- apiGroups: [agentws.dev]
  resources: [agentrollouts]
  verbs: [get, list, watch, delete]
- apiGroups: [agentws.dev]
  resources: [agentrollouts/status]
  verbs: [update]
{{- end }}

{{- define "agentws.rollouts.workloadRules" -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
# A StatefulSet does not replace a failed rollout's broken pod until that is deleted.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [pods/log, persistentvolumeclaims]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
{{- end }}

{{- range $component := list "gateway" "operator" }}
{{- $rules := printf "agentws.rollouts.%sRules" $component }}
{{- include "agentws.grant" (list $ (printf "agentws-%s-rollouts" $component) $.Values.workspaceNamespace $component $rules) }}
{{- end }}
{{- range .Values.rollouts.namespaces }}
{{- if has . (list $.Release.Namespace $.Values.workspaceNamespace) }}
{{- fail (printf "rollouts.namespaces cannot hold %s: a rollout could then change agentws itself" .) }}
{{- end }}
{{- include "agentws.grant" (list $ "agentws-rollouts" . "operator" "agentws.rollouts.workloadRules") }}
{{- end }}
