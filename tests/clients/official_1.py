"""Lists the tools and runs the tool calls in $CALLS with the official Python client, 1.x."""

import asyncio
import json
import os

import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main():
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}, timeout=60) as http,
        streamable_http_client(os.environ["MCP_URL"], http_client=http) as (reader, writer, _),
        ClientSession(reader, writer) as session,
    ):
        await session.initialize()
        tools = [tool.name for tool in (await session.list_tools()).tools]
        responses = [(await session.call_tool(*call)).content[0].text for call in json.loads(os.environ["CALLS"])]
    print(json.dumps({"tools": tools, "responses": responses}))


asyncio.run(main())
