"""Behaviour during failures of Odoo, the network or Redis, and during shutdown."""

import signal
import time

import httpx
import pytest

from app.data_io import exporting
from app.odoo import pool
from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error, is_port_open, run_redis_server, serve_in_subprocess, wait_until

pytestmark = FIRST_ODOO


def read_partner_id(agent):
    return agent.odoo_read(model="res.partner", ids=[1], fields=["name"])["records"][0]["id"]


def test_service_starts_while_odoo_is_down_and_recovers(odoo, start_service):
    running_agents = [start_service(credential_type=credential_type) for credential_type in ("password", "key")]
    assert [read_partner_id(agent) for agent in running_agents] == [1, 1]
    odoo.run_sandbox_command("down")
    try:
        agents = [*running_agents, start_service()]
        for agent in agents:
            with expect_error("odoo_unavailable"):
                read_partner_id(agent)
            with expect_error("odoo_unavailable"):
                agent.odoo_create(model="res.partner", values={"name": "x"})
            assert (agent.http.get("/health").status_code, agent.http.get("/ready").status_code) == (200, 503)
    finally:
        odoo.run_sandbox_command("up")
    for agent in agents:
        assert read_partner_id(agent) == 1
        wait_until(lambda agent=agent: agent.http.get("/ready").status_code == 200)


def test_concurrent_calls_share_one_sign_in_and_expired_session_is_renewed(odoo, start_service, proxy, thread_pool):
    agent, name = start_service(odoo_url=proxy.url), make_unique_name()
    assert list(thread_pool.map(read_partner_id, [agent] * 16)) == [1] * 16
    assert proxy.count_logins() == proxy.count_requests("fields_get") == 1
    proxy.inject_fault("create", "expire")
    result = agent.odoo_create(model="res.partner", values={"name": name})
    assert result["ids"] == odoo.search_ids("res.partner", ["name", "=", name])
    assert proxy.count_logins() == 2


def test_rejected_password_is_not_retried(start_service, proxy):
    agent = start_service(odoo_url=proxy.url, odoo_password="wrong")
    for _ in range(3):
        with expect_error("access_denied", "operator"):
            read_partner_id(agent)
    assert proxy.count_requests("authenticate") == 1


def test_hanging_request_times_out_without_blocking_other_calls(start_service, proxy, thread_pool):
    agent = start_service(odoo_url=proxy.url, odoo_timeout=4)
    read_partner_id(agent)
    proxy.inject_fault("search_count", "hang")
    hanging_call = thread_pool.submit(agent.execute_kw, "res.partner", "search_count", [])
    wait_until(lambda: proxy.count_requests("search_count"))
    assert read_partner_id(agent) == 1 and agent.http.get("/health").status_code == 200 and not hanging_call.done()
    with expect_error("odoo_unavailable", "4 seconds"):
        hanging_call.result()


@pytest.mark.parametrize("fault", ["drop", "bad_gateway", (200, b"<html>Maintenance</html>")], ids=str)
def test_read_is_retried_and_write_is_not(start_service, proxy, credential_type, fault):
    agent = start_service(credential_type=credential_type, odoo_url=proxy.url)
    read_partner_id(agent)  # Later requests reuse this keep-alive connection.
    proxy.inject_fault("search_read", fault, times=2)
    assert read_partner_id(agent) == 1
    proxy.inject_fault("search_read", fault, times=3)
    with expect_error("odoo_unavailable"):
        read_partner_id(agent)
    proxy.inject_fault("create", fault)
    with expect_error("outcome_unknown"):
        agent.odoo_create(model="res.partner", values={"name": make_unique_name()})
    assert proxy.count_requests("create") == 1


def test_failed_read_after_write_returns_success_with_note(odoo, start_service, proxy):
    agent, name = start_service(odoo_url=proxy.url), make_unique_name()
    read_partner_id(agent)
    proxy.inject_fault("search_read", "bad_gateway", times=6)
    result = agent.odoo_create(model="res.partner", values={"name": name})
    assert result["ids"] == odoo.search_ids("res.partner", ["name", "=", name]) and "Done" in result["note"]


def test_full_pool_queues_calls_and_rejects_overflow(start_service, proxy, thread_pool, monkeypatch):
    monkeypatch.setattr(pool, "MAX_WAITERS_PER_SLOT", 2)
    agent = start_service(odoo_url=proxy.url, odoo_pool_size=2)
    read_partner_id(agent)
    proxy.requests.clear()
    proxy.inject_fault("search_read", "hang", times=2)
    calls = [thread_pool.submit(read_partner_id, agent) for _ in range(8)]
    wait_until(lambda: sum(call.done() for call in calls) == 2 and len(proxy.requests) == 2)
    assert "odoo_pool_waiting 4.0" in agent.http.get("/metrics").text
    proxy.release_event.set()
    errors = [call.exception().error for call in calls if call.exception()]
    assert [(error["error"], error["retry_after"]) for error in errors] == [("rate_limited", 2)] * 2


def test_exports_use_at_most_half_of_pool(start_service, proxy, thread_pool, monkeypatch):
    monkeypatch.setattr(exporting, "INITIAL_PAGE_SIZE", 10)
    agent = start_service(odoo_url=proxy.url, odoo_pool_size=2)
    read_partner_id(agent)
    proxy.requests.clear()
    proxy.inject_fault("read", "hang", times=9)
    exports = [
        thread_pool.submit(agent.data_export, model="res.country", format="csv", fields=["code"]) for _ in range(3)
    ]
    wait_until(lambda: proxy.count_requests("read"))
    assert read_partner_id(agent) == 1 and proxy.count_requests("read") == 1
    proxy.release_event.set()
    assert all(export.result()["count"] > 200 for export in exports)


def test_sigterm_waits_for_in_flight_call(odoo, proxy, connect_agent, thread_pool, tmp_path):
    name = make_unique_name()
    proxy.inject_fault("create", "hang")
    with serve_in_subprocess(tmp_path, **odoo.get_account_settings() | {"odoo_url": proxy.url}) as process:
        with httpx.stream("GET", f"{process.url}/sse", timeout=30):  # An idle stream must not delay shutdown.
            call = thread_pool.submit(
                connect_agent(process.url).odoo_create, model="res.partner", values={"name": name}
            )
            wait_until(lambda: proxy.count_requests("create"))
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_port_open(httpx.URL(process.url).port))
            time.sleep(1)
            proxy.release_event.set()
            assert call.result()["ids"] == odoo.search_ids("res.partner", ["name", "=", name])
            assert process.wait(20) in (0, -signal.SIGTERM)
        assert '"level": "error"' not in process.log.read_text()


@pytest.fixture
def start_replicas(start_service, redis, tmp_path):
    def start_replicas(**settings):
        shared_settings = {"mcp_redis_url": redis.url, "mcp_secret_key": "k" * 32, "mcp_token": "t", **settings}
        return [start_service(**shared_settings, mcp_data_dir=tmp_path / name) for name in ("one", "two")]

    return start_replicas


def test_replicas_share_files_and_wizard_tokens(odoo, start_replicas):
    replica_a, replica_b = start_replicas()
    initialize_params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    replica_a.send_request("initialize", initialize_params)
    assert read_partner_id(replica_b) == 1

    content = bytes(range(256)) * 10_000
    assert httpx.get(replica_a.upload_file(content).replace(replica_a.url, replica_b.url)).content == content

    invoice = odoo.create_invoice()
    payment_arguments = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    wizard_token = replica_a.odoo_call_method(**payment_arguments)["wizard"]["token"]
    replica_b.odoo_call_method(**payment_arguments, wizard={"token": wizard_token, "button": "primary"})
    assert odoo.read_field("account.move", invoice, "payment_state") == "paid"


def test_replicas_share_rate_limit(start_replicas):
    replica_a, replica_b = start_replicas(mcp_rate_limit="3/minute")
    assert [read_partner_id(agent) for agent in (replica_a, replica_b, replica_a)] == [1, 1, 1]
    with expect_error("rate_limited", "Try again in") as error:
        read_partner_id(replica_b)
    assert 0 < error["retry_after"] <= 60


def test_redis_outage_returns_errors_without_duplicate_write(odoo, start_replicas, redis, proxy, tmp_path):
    replica_a, replica_b = start_replicas(odoo_url=proxy.url)
    name = make_unique_name()
    arguments = {"model": "res.partner", "values": {"name": name}, "idempotency_key": "k"}
    first_result = replica_a.odoo_create(**arguments)
    redis.terminate()
    redis.wait()
    with expect_error("internal", "store"):
        replica_b.odoo_create(**arguments)
    assert replica_b.http.get("/ready").json()["store"] != "ok"
    assert replica_b.http.post("/files", content=b"x").status_code == 503
    with run_redis_server(tmp_path, redis.port):
        assert [replica_b.odoo_create(**arguments), replica_a.odoo_create(**arguments)] == [first_result, first_result]
    assert proxy.count_requests("create") == 1
