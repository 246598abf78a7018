# Values for the chart: one replica inside the cluster, with its state on a volume.
image:
  repository: example.com/odoo-mcp-service
settings:
  ODOO_URL: http://odoo:8069
  ODOO_USER: mcp@example.com
secrets:
  ODOO_API_KEY: {name: odoo-mcp}
  MCP_TOKEN: {name: odoo-mcp}
