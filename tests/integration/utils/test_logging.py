"""The log records the cause of each failure and, at the debug level, each request to Odoo."""

import json

from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.proxy import build_rpc_error
from tests.support.service import expect_error, serve_in_subprocess

pytestmark = FIRST_ODOO


def read_log_events(process, event):
    return [line for line in map(json.loads, process.log.read_text().splitlines()) if line["event"] == event]


def test_debug_level_logs_odoo_requests_without_values(odoo, connect_agent, tmp_path, credential_type):
    settings, value = odoo.get_account_settings("sales", credential_type), make_unique_name("value")
    with serve_in_subprocess(tmp_path, **settings, mcp_log_level="DEBUG") as process:
        connect_agent(process.url).odoo_create(model="crm.lead", values={"name": value})
    [call] = read_log_events(process, "call")
    [create] = [line for line in read_log_events(process, "odoo request") if line.get("method") == "create"]
    assert (create["request_id"], create["model"], create["status"]) == (call["request_id"], "crm.lead", 200)
    assert create["duration_ms"] > 0 and create["bytes"] > 0
    assert all(
        sensitive_text not in process.log.read_text()
        for sensitive_text in (value, "session_id", settings.get("odoo_api_key", "sales"))
    )


def test_failures_are_logged_with_cause(odoo, connect_agent, proxy, tmp_path):
    faults_by_cause = {
        "HTTP 502": "bad_gateway",
        "connection to Odoo closed": "drop",
        "failed with MemoryError": build_rpc_error("builtins.MemoryError", "a value"),
    }
    with serve_in_subprocess(tmp_path, **odoo.get_account_settings() | {"odoo_url": proxy.url}) as process:
        agent = connect_agent(process.url)
        for fault in faults_by_cause.values():
            proxy.inject_fault("search_count", fault, times=3)
            with expect_error("rejected" if isinstance(fault, tuple) else "odoo_unavailable"):
                agent.execute_kw("res.partner", "search_count", [])
        proxy.inject_fault("read", "bad_gateway", times=3)
        assert agent.http.get("/ready").status_code == 503
    assert all(
        cause in line["cause"] for cause, line in zip(faults_by_cause, read_log_events(process, "call"), strict=True)
    )
    assert "ServerDisconnected" in read_log_events(process, "odoo request failed")[0]["cause"]
    assert "HTTP 502" in read_log_events(process, "not ready")[0]["cause"]
    assert read_log_events(process, "odoo request") == [] and "a value" not in process.log.read_text()
