{{- define "agentws.monitoringMetadata" -}}
name: agentws-monitoring
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "agentws.labels" . | nindent 2 }}
  {{- with .Values.telemetry.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- if .Values.telemetry.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "agentws.monitoringMetadata" . | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: agentws
  ports:
    - {name: metrics, port: 9090, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "agentws.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "agentws.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.telemetry.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "agentws.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.telemetry.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "agentws.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  agentws.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
