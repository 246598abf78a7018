"""Lists the tools and runs the tool calls in $CALLS with langchain-mcp-adapters."""

import asyncio
import json
import os

from langchain_mcp_adapters.client import MultiServerMCPClient

URL = os.environ["MCP_URL"]
SERVER = {
    "transport": "sse" if URL.endswith("/sse") else "streamable_http",
    "url": URL,
    "headers": {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"},
}


async def main():
    tools = {tool.name: tool for tool in await MultiServerMCPClient({"odoo": SERVER}).get_tools()}
    responses = [
        (await tools[name].ainvoke(arguments))[0]["text"] for name, arguments in json.loads(os.environ["CALLS"])
    ]
    print(json.dumps({"tools": list(tools), "responses": responses}))


asyncio.run(main())
