"""The `odoo_batch` tool, which runs several tool calls in one request."""
