# Values for the chart: replicas that share Redis, behind an ingress, where people sign in as themselves.
image:
  repository: example.com/odoo-mcp-service
settings:
  ODOO_URL: http://odoo:8069
  ODOO_USER: mcp@example.com
  ODOO_TIMEOUT: 60
  MCP_PUBLIC_URL: https://mcp.example.com
  MCP_SIGN_IN: true
  FORWARDED_ALLOW_IPS: 10.42.0.0/16
secrets:
  ODOO_API_KEY: {name: odoo-mcp}
  MCP_TOKEN: {name: odoo-mcp}
  MCP_SECRET_KEY: {name: odoo-mcp}
  MCP_REDIS_URL: {name: redis, key: url}
policy: |
  [roles.default]
  deny = ["*:unlink"]
autoscaling:
  enabled: true
ingress:
  enabled: true
  className: nginx
  tlsSecret: mcp-tls
