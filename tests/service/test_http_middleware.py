"""Validation of hosts, tokens and request bodies before the MCP endpoint."""

import asyncio
import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import mcp
import pytest
from fastmcp.server.middleware import Middleware
from mcp.client.sse import sse_client

from app.mcp import create_server
from app.utils.units import MIB
from app.web.transport import MAX_MESSAGE_BYTES

LIST_TOOLS_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_trailing_slash_and_json_only_accept_header_are_supported(start_offline_service, path):
    response = httpx.post(
        start_offline_service().url + path, json=LIST_TOOLS_REQUEST, headers={"Accept": "application/json"}
    )
    assert response.json()["result"]["tools"]


def get_status(agent, path="/mcp", **headers):
    return agent.http.post(path, json=LIST_TOOLS_REQUEST, headers=headers).status_code


def test_only_loopback_hosts_are_allowed_without_authentication(start_offline_service):
    agent = start_offline_service()
    for path in ("/mcp", "/messages/", "/files", "/metrics"):
        assert get_status(agent, path, Host="evil.example") == 421
        assert get_status(agent, path, Origin="https://evil.example") == 403
    assert get_status(agent, Host="localhost:1") == 200
    assert agent.http.get("/health", headers={"Host": "10.0.0.7"}).json() == {"status": "ok"}


def test_any_host_is_allowed_with_token_unless_allowed_hosts_is_set(start_offline_service):
    assert get_status(start_offline_service(mcp_token="t"), Host="odoo-mcp:8080") == 200
    restricted_agent = start_offline_service(mcp_token="t", mcp_allowed_hosts="odoo-mcp, other")
    assert (get_status(restricted_agent, Host="odoo-mcp:8080"), get_status(restricted_agent, Host="evil.example")) == (
        200,
        421,
    )


@pytest.mark.parametrize("token", [None, "wrong", "tt"])
def test_all_endpoints_except_probes_require_token(start_offline_service, connect_agent, token):
    agent = connect_agent(start_offline_service(mcp_token="t").url, token)
    for method, path in [
        ("POST", "/mcp"),
        ("GET", "/sse"),
        ("POST", "/messages/"),
        ("POST", "/files"),
        ("GET", "/metrics"),
    ]:
        response = agent.http.request(method, path)
        assert response.status_code == 401 and response.headers["www-authenticate"].startswith("Bearer")
    assert agent.http.get("/health").status_code == 200


def test_links_use_public_url_behind_tls_proxy(start_offline_service):
    agent = start_offline_service(mcp_token="t", mcp_public_url="https://mcp.example.com/mcp")
    agent.http.headers.update(
        {"Host": "mcp.example.com", "X-Forwarded-Proto": "https", "Origin": "https://mcp.example.com"}
    )
    assert get_status(agent) == get_status(agent, "/mcp/") == 200
    assert get_status(agent, "/messages") == 404
    assert agent.upload_file(b"x").startswith("https://mcp.example.com/files/")
    assert get_status(agent, Host="evil.example") == 421


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_text"),
    [
        ('{"model":"res.partner","domain":' + "[" * 100 + "]" * 100 + "}", 200, "invalid_input"),
        ('{"model":"res.partner","domain":"' + "[" * 100_000 + '"}', 200, "invalid_input"),
        ('{"model":"res.partner","domain":' + "[" * 100_000 + "]" * 100_000 + "}", 400, "Parse error"),
        ('{"model":"' + "x" * 17 * 2**20 + '"}', 413, "invalid_input"),
    ],
    ids=["nested", "nested-text", "exceeds-parser-depth", "oversized"],
)
def test_deeply_nested_or_oversized_input_is_rejected_before_calling_odoo(
    start_offline_service, arguments, expected_status, expected_text
):
    body = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"odoo_search_read","arguments":%s}}'
    response = start_offline_service().http.post(
        "/mcp", content=body % arguments, headers={"Content-Type": "application/json"}
    )
    assert response.status_code == expected_status
    assert expected_text in response.text


@pytest.mark.parametrize("transport", ["mcp", "legacy", "sse"])
def test_fastmcp_middleware_intercepts_every_tool_call(start_offline_service, monkeypatch, transport):
    recorded_names = []

    class RecordingMiddleware(Middleware):
        async def on_call_tool(self, context, call_next):
            result = await call_next(context)
            recorded_names.append(context.message.name)
            return result.model_copy(update={"meta": {"seen": True}})

    def create_recording_server(service):
        server = create_server(service)
        server.middleware.insert(0, RecordingMiddleware())
        return server

    monkeypatch.setattr("app.main.create_server", create_recording_server)
    agent = start_offline_service()
    names = [tool["name"] for tool in agent.send_request("tools/list")["tools"]] + ["no_such_tool"]

    async def call_all_tools():
        server = sse_client(f"{agent.url}/sse") if transport == "sse" else f"{agent.url}/mcp"
        async with mcp.Client(server, **({} if transport == "mcp" else {"mode": "legacy"})) as client:
            return [await client.call_tool(name, {"arguments": {"unknown": 1}}) for name in names]

    assert all(result.is_error and result.meta["seen"] for result in asyncio.run(call_all_tools()))
    assert agent.send_request("tools/call", {"name": names[0], "arguments": {}})["_meta"]["seen"]
    assert recorded_names == [*names, names[0]]


def start_stalled_upload(agent, path, declared_bytes, sent_bytes):
    """Return a connection that has sent only `sent_bytes` of a POST body."""
    connection = http.client.HTTPConnection(urlsplit(agent.url).netloc, timeout=30)
    connection.putrequest("POST", path)
    connection.putheader("Content-Length", str(declared_bytes))
    connection.endheaders(b" " * sent_bytes)
    return connection


@pytest.mark.parametrize("sent_bytes", [1, MAX_MESSAGE_BYTES - 1])
def test_stalled_uploads_do_not_block_a_large_message(start_offline_service, exit_stack, sent_bytes):
    agent = start_offline_service()
    for _ in range(2):
        exit_stack.enter_context(closing(start_stalled_upload(agent, "/mcp", MAX_MESSAGE_BYTES, sent_bytes)))
    body = json.dumps(LIST_TOOLS_REQUEST) + " " * MIB
    response = agent.http.post("/mcp", content=body, headers={"Content-Type": "application/json"}, timeout=30)
    assert response.json()["result"]["tools"]


@pytest.mark.parametrize("path", ["/mcp", "/files"])
def test_stalled_upload_is_rejected_after_the_idle_timeout(start_offline_service, monkeypatch, path):
    monkeypatch.setattr("app.web.middleware.BODY_IDLE_TIMEOUT_SECONDS", 0.1)
    with closing(start_stalled_upload(start_offline_service(), path, MIB, 10)) as connection:
        response = connection.getresponse()
        assert response.status == 400 and b"No part of the request body arrived" in response.read()
