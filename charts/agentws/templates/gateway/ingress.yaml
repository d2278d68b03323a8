{{- if .Values.ingress.enabled }}
{{- $timeout := include "agentws.requestTimeoutSeconds" . }}
{{- $nginx := dict
  "nginx.ingress.kubernetes.io/proxy-read-timeout" $timeout
  "nginx.ingress.kubernetes.io/proxy-send-timeout" $timeout
  "nginx.ingress.kubernetes.io/proxy-body-size" "8m"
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
  {{- end }}
  rules:
    - host: {{ include "agentws.host" . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: agentws
                port: {name: http}
{{- end }}
