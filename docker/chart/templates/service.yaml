apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp.labels" . | nindent 4 }}
spec:
  selector: {{- include "mcp.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if include "mcp.replicated" . }}
---
# sessionAffinity applies to a whole Service, so /sse has a separate one and /mcp stays load-balanced.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-sse
  labels: {{- include "mcp.labels" . | nindent 4 }}
spec:
  sessionAffinity: ClientIP
  selector: {{- include "mcp.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
