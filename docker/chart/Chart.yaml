apiVersion: v2
name: odoo-mcp-service
description: A remote MCP server through which AI agents read and operate Odoo
version: 2.0.0
appVersion: 2.0.0
