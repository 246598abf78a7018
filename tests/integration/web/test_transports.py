"""The official MCP client over each transport, and JSON-RPC message handling."""

import asyncio
import json
import re

import mcp
import pytest
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client

from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import COMMAND, MCP_2026_META, build_environment


@pytest.mark.parametrize("transport", ["mcp", "legacy", "sse", "stdio"])
def test_official_client_reads_and_writes_over_each_transport(odoo, admin, tmp_path, transport):
    name = make_unique_name()
    stdio_parameters = StdioServerParameters(
        command=COMMAND,
        args=["serve", "--stdio"],
        cwd=tmp_path,
        env=build_environment(**odoo.get_account_settings(), mcp_data_dir=tmp_path),
    )

    async def run_session(log_file):
        clients = {
            "mcp": lambda: mcp.Client(f"{admin.url}/mcp"),
            "legacy": lambda: mcp.Client(f"{admin.url}/mcp", mode="legacy"),
            "sse": lambda: mcp.Client(sse_client(f"{admin.url}/sse"), mode="legacy"),
            "stdio": lambda: mcp.Client(stdio_client(stdio_parameters, errlog=log_file)),
        }
        async with clients[transport]() as client:

            async def call_tool(tool, **arguments):
                return json.loads((await client.call_tool(tool, {"arguments": arguments})).content[0].text)

            assert "odoo_create" in [tool.name for tool in (await client.list_tools()).tools]
            ids = (await call_tool("odoo_create", model="res.partner", values={"name": name}))["ids"]
            url = (await call_tool("data_export", model="res.partner", ids=ids, format="csv"))["file"]["url"]
            assert url.startswith((tmp_path / "files").as_uri() if transport == "stdio" else admin.url)
            assert (await call_tool("data_import", model="res.partner", format="csv", data=url))["unchanged"] == 1
            return await call_tool("odoo_read", model="res.partner", ids=ids, fields=["name"])

    with (tmp_path / "log").open("w") as log_file:
        result = asyncio.run(run_session(log_file))
    assert result == {"records": odoo("res.partner", "search_read", [["name", "=", name]], ["name"])}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("odoo_read_file", {"model": "res.partner", "id": 1, "field": "image_128"}), ("odoo_read", {}), ("nope", {})],
)
def test_response_does_not_depend_on_accept_header(admin, tool, arguments):
    message = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    responses = (
        admin.http.post("/mcp", json=message, headers={"Accept": accept_header})
        for accept_header in ("application/json", "*/*")
    )
    json_result, wildcard_result = (
        json.loads(re.sub(r"files/[\w-]+|\d\d:\d\d:\d\d", "", response.text)) for response in responses
    )
    assert json_result == wildcard_result and json_result["result"]["content"]


@FIRST_ODOO
@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
def test_request_id_may_be_a_large_integer_but_not_a_boolean_float_or_null(odoo, admin, protocol):
    def create_record(request_id, meta):
        name = make_unique_name()
        call = {"name": "odoo_create", "arguments": {"model": "res.partner.industry", "values": {"name": name}}}
        message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": call | {"_meta": meta}}
        headers = {"MCP-Protocol-Version": protocol, "Mcp-Method": "tools/call", "Mcp-Name": "odoo_create"}
        response = admin.http.post("/mcp", json=message, headers=headers)
        reply = response.json() if response.content else {}
        return response.status_code, reply.get("id"), odoo.count_records("res.partner.industry", ["name", "=", name])

    meta = MCP_2026_META if protocol > "2026" else {}
    assert create_record(2**70, meta) == (200, 2**70, 1)
    for invalid_id in (True, 1.5, None):
        assert create_record(invalid_id, meta) == (400, None, 0)
    if not meta:
        assert create_record(1, MCP_2026_META) == (400, 1, 0)
