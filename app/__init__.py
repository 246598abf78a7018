"""A remote MCP server through which AI agents read and operate Odoo."""

from importlib.metadata import version
from typing import Any

NAME = "odoo-mcp-service"
VERSION = version(NAME)

Json = dict[str, Any]
