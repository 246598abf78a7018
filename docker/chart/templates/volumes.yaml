{{- if not .Values.secrets.MCP_REDIS_URL }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp.labels" . | nindent 4 }}
  annotations:
    # The volume holds the undo logs, the idempotency keys and the encryption key, so it outlives the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.storage.size }}}
{{- end }}
{{- if .Values.policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp.labels" . | nindent 4 }}
data:
  policy.toml: {{ quote .Values.policy }}
{{- end }}
