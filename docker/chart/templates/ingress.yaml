{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- $host := (urlParse (default "" .Values.settings.MCP_PUBLIC_URL)).hostname | quote }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp.labels" . | nindent 4 }}
  annotations: {{- toYaml $ingress.annotations | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $host }}], secretName: {{ . }}}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ .Release.Name }}, port: {name: http}}
{{- if include "mcp.replicated" . }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}-sse
  labels: {{- include "mcp.labels" . | nindent 4 }}
  annotations: {{- merge (dict) $ingress.stickyAnnotations $ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $host }}], secretName: {{ . }}}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          {{- range list "/sse" "/messages" }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-sse, port: {name: http}}
          {{- end }}
{{- end }}
{{- end }}
