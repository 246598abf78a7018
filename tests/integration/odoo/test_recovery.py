"""Recovery from transient failures, and cancellation of calls whose client has disconnected."""

import asyncio
import json
import time
from contextlib import closing, suppress
from email.utils import formatdate
from http.client import HTTPConnection
from types import SimpleNamespace

import mcp
import pytest
from mcp.client.sse import sse_client

from app.data_io import exporting
from tests.conftest import FIRST_ODOO
from tests.support.oauth import OAuthClient
from tests.support.odoo import OdooRpcError, make_unique_name
from tests.support.service import MCP_2026_META, MCP_HEADERS, expect_error, wait_until

PASSWORD = "a long password"
EXPORT_PARAMS = {"name": "data_export", "arguments": {"model": "res.country", "format": "csv", "fields": ["code"]}}


@pytest.fixture
def clock(monkeypatch):
    """A mock clock for the sign-in backoff, which runs `offset_minutes` ahead of `time.monotonic`."""
    clock = SimpleNamespace(offset_minutes=0, monotonic=lambda: time.monotonic() + 60 * clock.offset_minutes)
    monkeypatch.setattr("app.odoo.connection.time", clock)
    return clock


def read_partner_id(agent):
    return agent.odoo_read(model="res.partner", ids=[1], fields=["name"])["records"][0]["id"]


def test_unarchived_user_can_sign_in_after_backoff(odoo, start_service, proxy, clock):
    user_id, login = odoo.create_user(PASSWORD)
    agent = start_service(odoo_url=proxy.url, odoo_user=login, odoo_password=PASSWORD)
    read_partner_id(agent)
    proxy.requests.clear()
    with odoo.override_values("res.users", user_id, active=False), expect_error("access_denied", "operator"):
        read_partner_id(agent)
    with expect_error("access_denied"):
        read_partner_id(agent)
    assert proxy.count_requests("authenticate") == 1
    clock.offset_minutes = 1.1
    assert read_partner_id(agent) == 1


def test_sign_in_backoff_stays_below_odoo_lockout_limit(odoo, start_service, proxy, clock):
    agent = start_service(odoo_url=proxy.url, odoo_password="wrong")
    for clock.offset_minutes in range(0, 20 * 24 * 60, 24 * 60):
        with expect_error("access_denied"):
            read_partner_id(agent)
    assert proxy.count_requests("authenticate") == odoo.select_by_version(16, 20, 4)
    assert odoo.sign_in() == odoo.uid


def test_external_lockout_does_not_revoke_sign_in(odoo, start_service, connect_agent):
    oauth_client = OAuthClient(start_service(mcp_sign_in=True).url)
    tokens = oauth_client.sign_in("sales", "sales")
    replica = start_service(mcp_sign_in=True, mcp_public_url=oauth_client.url)
    agents = [connect_agent(replica.url, tokens["access_token"]), start_service()]
    [parameter_id] = odoo.search_ids("ir.config_parameter", ["key", "=", "base.login_cooldown_after"])
    with odoo.override_values("ir.config_parameter", parameter_id, value="1"):
        with suppress(OdooRpcError):
            odoo.call_route("/web/session/authenticate", db=odoo.database, login="nobody", password="wrong")
        for agent in agents:
            with expect_error("odoo_unavailable", "paused sign-ins"):
                read_partner_id(agent)
    assert [read_partner_id(agent) for agent in agents] == [1, 1]


@FIRST_ODOO
@pytest.mark.parametrize(
    ("response", "error_code", "retry_after"),
    [
        ((504, b"Gateway Time-out"), "odoo_unavailable", None),
        ((429, b"Slow down", ("Retry-After", "120")), "rate_limited", 120),
        ((429, b"Slow down", ("Retry-After", "soon")), "rate_limited", 10),
        ((503, b"Maintenance", ("Retry-After", "120")), "odoo_unavailable", 120),
    ],
)
def test_read_is_not_retried_after_proxy_timeout_or_retry_after(
    start_service, proxy, credential_type, response, error_code, retry_after
):
    agent = start_service(credential_type=credential_type, odoo_url=proxy.url)
    read_partner_id(agent)
    proxy.requests.clear()
    proxy.inject_fault("search_read", response, times=3)
    with expect_error(error_code) as error:
        read_partner_id(agent)
    assert error.get("retry_after") == retry_after and proxy.count_requests("search_read") == 1


@FIRST_ODOO
def test_retry_after_header_accepts_http_date(start_service, proxy):
    proxy.inject_fault("*", (429, b"", ("Retry-After", formatdate(time.time() + 3600, usegmt=True))))
    with expect_error("rate_limited") as error:
        read_partner_id(start_service(odoo_url=proxy.url))
    assert 3500 < error["retry_after"] <= 3600


@pytest.fixture
def hanging_agent(start_service, proxy, monkeypatch):
    """An agent for a service whose export of `res.country` hangs on its first page."""
    monkeypatch.setattr(exporting, "INITIAL_PAGE_SIZE", 10)
    agent = start_service(odoo_url=proxy.url)
    read_partner_id(agent)
    proxy.requests.clear()
    proxy.inject_fault("read", "hang", times=9)
    return agent


def is_pool_idle(agent):
    return "odoo_pool_busy 0.0" in agent.http.get("/metrics").text


@FIRST_ODOO
@pytest.mark.parametrize("progress", [{}, {"progressToken": 1}], ids=["json", "stream"])
@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
def test_export_stops_on_client_disconnect(hanging_agent, proxy, protocol, progress):
    headers = MCP_HEADERS | {"MCP-Protocol-Version": protocol, "Mcp-Method": "tools/call", "Mcp-Name": "data_export"}
    meta = progress | (MCP_2026_META if protocol > "2026" else {})
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": EXPORT_PARAMS | {"_meta": meta}})
    with closing(HTTPConnection(hanging_agent.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/mcp", body, headers | {"Content-Type": "application/json"})
        wait_until(lambda: proxy.count_requests("read") == 3)
    wait_until(lambda: is_pool_idle(hanging_agent), 10)
    assert proxy.count_requests("read") == 3


@FIRST_ODOO
def test_export_is_cancelled_only_by_its_own_client(hanging_agent, proxy, thread_pool):
    def send_cancellation(request_id, **headers):
        notification = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}
        assert hanging_agent.http.post("/mcp", json=notification, headers=headers).status_code == 202

    export = thread_pool.submit(hanging_agent.call_tool, EXPORT_PARAMS["name"], EXPORT_PARAMS["arguments"])
    wait_until(lambda: proxy.count_requests("read") == 3)
    send_cancellation(2)
    send_cancellation(1, **{"User-Agent": "another client"})
    assert not is_pool_idle(hanging_agent) and not export.done()
    send_cancellation(1)
    with expect_error("interrupted", "cancelled"):
        export.result(10)
    wait_until(lambda: is_pool_idle(hanging_agent), 10)


@FIRST_ODOO
def test_export_stops_on_cancellation_over_sse(hanging_agent, proxy):
    async def cancel_export():
        async with mcp.Client(sse_client(f"{hanging_agent.url}/sse"), mode="legacy") as client:
            export = asyncio.create_task(client.call_tool(*EXPORT_PARAMS.values()))
            await asyncio.to_thread(wait_until, lambda: proxy.count_requests("read") == 3)
            export.cancel()
            await asyncio.to_thread(wait_until, lambda: is_pool_idle(hanging_agent), 10)

    asyncio.run(cancel_export())


@FIRST_ODOO
def test_name_searches_use_at_most_half_of_pool(start_service, proxy, thread_pool):
    agent = start_service(odoo_url=proxy.url, odoo_pool_size=2)
    read_partner_id(agent)
    proxy.inject_fault("name_search", "hang", times=9)
    searches = [
        thread_pool.submit(
            agent.search_ids, "res.partner", [["country_id", "in", [make_unique_name(), make_unique_name()]]]
        )
        for _ in range(3)
    ]
    wait_until(lambda: proxy.count_requests("name_search"))
    assert read_partner_id(agent) == 1 and proxy.count_requests("name_search") == 1
    proxy.release_event.set()
    assert [search.exception().error["error"] for search in searches] == ["not_found"] * 3
