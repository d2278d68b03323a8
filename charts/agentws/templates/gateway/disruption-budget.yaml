{{- if .Values.gateway.disruptionBudget -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agentws-gateway
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "agentws.selector" "gateway" | nindent 6 }}
{{- end }}
