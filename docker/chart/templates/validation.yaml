{{- /* Renders nothing. It rejects values with which the release would fail at runtime or silently lose state. */}}
{{- $settings := .Values.settings }}
{{- $secrets := .Values.secrets }}

{{- if not .Values.image.repository }}
  {{- fail "Set image.repository to where you pushed the image" }}
{{- end }}
{{- if not (or $settings.ODOO_URL $secrets.ODOO_URL) }}
  {{- fail "Set settings.ODOO_URL" }}
{{- end }}
{{- range list "ODOO_PASSWORD" "ODOO_API_KEY" "MCP_TOKEN" "MCP_REDIS_URL" "MCP_SECRET_KEY" }}
  {{- if hasKey $settings . }}
    {{- fail (printf "%s is a secret: put it in a Secret, and name that in secrets.%s.name" . .) }}
  {{- end }}
{{- end }}
{{- range list "MCP_HOST" "MCP_PORT" "MCP_DATA_DIR" "MCP_POLICY_FILE" }}
  {{- if hasKey $settings . }}
    {{- fail (printf "Leave out settings.%s: the image and the chart set it" .) }}
  {{- end }}
{{- end }}
{{- if and (include "mcp.replicated" .) (not $secrets.MCP_REDIS_URL) }}
  {{- fail "More than one replica, or autoscaling, needs secrets.MCP_REDIS_URL and secrets.MCP_SECRET_KEY" }}
{{- end }}
{{- if and $secrets.MCP_REDIS_URL (not $secrets.MCP_SECRET_KEY) }}
  {{- fail "secrets.MCP_REDIS_URL needs secrets.MCP_SECRET_KEY" }}
{{- end }}
{{- if and .Values.ingress.enabled (not (regexMatch "^https?://[^/]+(/mcp)?/?$" (default "" $settings.MCP_PUBLIC_URL))) }}
  {{- fail "The ingress needs settings.MCP_PUBLIC_URL, such as https://mcp.example.com" }}
{{- end }}
