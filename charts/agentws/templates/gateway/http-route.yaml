{{- if .Values.httpRoute.enabled }}
{{- if not .Values.httpRoute.parentRefs }}
{{- fail "set httpRoute.parentRefs to the Gateway that is to serve the route" }}
{{- end -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: agentws
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
  {{- with .Values.httpRoute.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames: [{{ include "agentws.host" . | quote }}]
  rules:
    - backendRefs:
        - name: agentws
          port: {{ .Values.gateway.service.port }}
      timeouts:
        request: {{ include "agentws.requestTimeoutSeconds" . }}s
{{- end }}
