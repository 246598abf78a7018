"""Prints each tool's schema as converted by the LLM providers' SDKs. No request is sent to a provider."""

import asyncio
import copy
import json
import os

from agents.mcp import MCPServerStreamableHttp, MCPUtil
from agents.strict_schema import ensure_strict_json_schema
from google.genai._mcp_utils import mcp_to_gemini_tool

SERVER = {"url": os.environ["MCP_URL"], "headers": {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}}


def convert_schema(tool, server):
    """Return the input schema of `tool` as each provider SDK converts it."""
    function = MCPUtil.to_function_tool(tool, server, convert_schemas_to_strict=True)
    assert function.strict_json_schema, f"{tool.name} fell back from strict mode"
    [declaration] = mcp_to_gemini_tool(tool).function_declarations
    return {
        "openai-strict": ensure_strict_json_schema(copy.deepcopy(tool.inputSchema)),
        "openai-agents": function.params_json_schema,
        "gemini": declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True),
    }


async def main():
    async with MCPServerStreamableHttp(SERVER, client_session_timeout_seconds=60) as server:
        print(json.dumps({tool.name: convert_schema(tool, server) for tool in await server.list_tools()}))


asyncio.run(main())
