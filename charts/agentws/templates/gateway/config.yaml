{{- $service := printf "agentws.%s" .Release.Namespace }}
{{- $hosts := list "agentws" $service (print $service ".svc") (print $service ".svc.cluster.local") }}
{{- $oidc := .Values.oidc }}
{{- $tools := .Values.tools }}
{{- $env := dict
  "AGENTWS_ALLOWED_HOSTS" (concat $hosts .Values.gateway.allowedHosts | join ",")
  "AGENTWS_ALLOWED_ORIGINS" (join "," .Values.gateway.allowedOrigins)
  "AGENTWS_OIDC_AUDIENCES" (join "," $oidc.audiences)
  "AGENTWS_OIDC_SUBJECT_CLAIM" $oidc.subjectClaim
  "AGENTWS_OIDC_SCOPE_CLAIMS" (join "," $oidc.scopeClaims)
  "AGENTWS_OIDC_REQUEST_SCOPES" (join "," $oidc.requestScopes)
  "AGENTWS_OIDC_GROUPS_CLAIM" $oidc.groupsClaim
  "AGENTWS_OIDC_GROUP_SCOPES" (and $oidc.groupScopes (toJson $oidc.groupScopes))
  "AGENTWS_OIDC_JWKS_URL" $oidc.jwksUrl
  "AGENTWS_OIDC_ALLOW_HTTP" $oidc.allowHttp
  "AGENTWS_EXTRA_CA_FILE" (and .Values.extraCAs "/etc/agentws/extra-cas.pem")
  "HTTPS_PROXY" .Values.proxy.https
  "HTTP_PROXY" .Values.proxy.http
  "NO_PROXY" .Values.proxy.noProxy
  "AGENTWS_WORKSPACE_NAMESPACE" .Values.workspaceNamespace
  "AGENTWS_SELF_SERVICE_CLASSES" (join "," .Values.selfServiceClasses)
  "AGENTWS_DEFAULT_CLASS_FILE" "/etc/agentws/default-class.yaml"
  "AGENTWS_TLS_DIR" "/run/agentws/tls"
  "MCP_TOOL_PROFILE" $tools.profile
  "MCP_TOOL_INCLUDE" (join "," $tools.include)
  "MCP_TOOL_EXCLUDE" (join "," $tools.exclude)
  "MCP_MAX_EXPOSED_TOOLS" $tools.maxExposed
  "AGENTWS_MAX_WAIT" $tools.maxWaitSeconds
  "MAX_OUTPUT" $tools.maxOutputBytes
  "AGENTWS_POLICY_FILE" (and $tools.policy "/etc/agentws/policy.txt")
  "AGENTWS_LOG_FORMAT" .Values.log.format
  "RUST_LOG" .Values.log.level
-}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: agentws-gateway-env
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
data:
  {{- include "agentws.variables" $env | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: agentws-gateway-files
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
data:
  default-class.yaml: |
    {{- include "agentws.defaultClass" . | nindent 4 }}
  {{- with .Values.extraCAs }}
  extra-cas.pem: {{ toJson . }}
  {{- end }}
  {{- with .Values.tools.policy }}
  policy.txt: {{ toJson . }}
  {{- end }}
