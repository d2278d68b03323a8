{{- if .Values.ingress.enabled }}
{{- $timeout := include "agentws.requestTimeoutSeconds" . }}
{{- $previews := include "agentws.previewHost" . }}
{{- $nginx := dict
  "nginx.ingress.kubernetes.io/proxy-read-timeout" $timeout
  "nginx.ingress.kubernetes.io/proxy-send-timeout" $timeout
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-buffering" "off"
-}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: agentws
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
  annotations:
    {{- mergeOverwrite $nginx .Values.ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - hosts: [{{ include "agentws.host" $ | quote }}]
      secretName: {{ quote . }}
    {{- if and $previews $.Values.previews.tlsSecretName }}
    - hosts: [{{ quote $previews }}]
      secretName: {{ quote $.Values.previews.tlsSecretName }}
    {{- end }}
  {{- end }}
  rules:
    {{- range list (include "agentws.host" .) $previews | compact }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: agentws
                port: {name: http}
    {{- end }}
{{- end }}
