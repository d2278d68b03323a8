{{- /* The two required settings have an object of their own, which the install without Helm replaces. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: agentws-urls
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
data:
  AGENTWS_PUBLIC_URL: {{ required "set publicUrl to the address that MCP clients will use, such as https://agentws.example.com" .Values.publicUrl | quote }}
  AGENTWS_OIDC_ISSUER: {{ required "set oidc.issuer to your identity provider's issuer URL" .Values.oidc.issuer | quote }}
