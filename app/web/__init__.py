"""The HTTP layer: middleware, the MCP transport, probes, metrics, file transfer, and the HTML pages."""
