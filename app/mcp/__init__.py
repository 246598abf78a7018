"""The MCP interface: tools, resources and prompts."""

from app.mcp.server import create_server

__all__ = ["create_server"]
