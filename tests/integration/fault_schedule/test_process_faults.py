"""Schedules with real signals, processes and Odoo, whose outcomes equal those of the simulated faults."""

import json
import signal
from contextlib import suppress

import pytest

from app.context.journal import parse_ranges
from tests.conftest import LAST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import SHORT_LEASE_COMMAND, ToolCallError, expect_error, serve_in_subprocess, wait_until

pytestmark = LAST_ODOO
TAG = "res.partner.category"


@pytest.fixture
def replica_settings(proxy, redis):
    return {"odoo_url": proxy.url, "mcp_redis_url": redis.url, "mcp_secret_key": "k" * 32}


@pytest.fixture
def faulty_replica(odoo, replica_settings, exit_stack, tmp_path):
    """The process that receives the signals."""
    settings = odoo.get_account_settings() | replica_settings
    process = exit_stack.enter_context(serve_in_subprocess(tmp_path, SHORT_LEASE_COMMAND, **settings))
    exit_stack.callback(process.kill)  # A stopped process would not handle SIGTERM.
    return process


@pytest.fixture
def other_agent(start_service, replica_settings):
    """The agent of the second replica."""
    return start_service(**replica_settings)


@pytest.fixture
def start_faulty_call(faulty_replica, connect_agent, thread_pool):
    """A function that calls `tool` on `faulty_replica` in the background, and returns the future."""
    agent = connect_agent(faulty_replica.url)
    return lambda tool, arguments: thread_pool.submit(agent.call_tool, tool, {"arguments": arguments})


def read_write_lines(process):
    lines = map(json.loads, process.log.read_text().splitlines())
    return [line for line in lines if line["event"] == "write"]


def test_batch_runs_once_if_replica_stalls_while_another_finishes_it(
    odoo, proxy, faulty_replica, start_faulty_call, other_agent
):
    prefix = make_unique_name()
    creations = [
        {"tool": "odoo_create", "arguments": {"model": TAG, "values": {"name": f"{prefix} {index}"}}}
        for index in range(6)
    ]
    count = {"tool": "odoo_execute_kw", "arguments": {"model": TAG, "method": "search_count", "args": [[]]}}
    batch = {"steps": [*creations[:3], count, *creations[3:]], "idempotency_key": "k"}
    proxy.inject_fault("search_count", "hang")
    stalled_call = start_faulty_call("odoo_batch", batch)
    wait_until(lambda: proxy.count_requests("search_count"))
    faulty_replica.send_signal(signal.SIGSTOP)
    proxy.release_event.set()

    result = other_agent.odoo_batch(**batch)
    faulty_replica.send_signal(signal.SIGCONT)
    with suppress(ToolCallError):
        stalled_call.result()

    assert start_faulty_call("odoo_batch", batch).result() == other_agent.odoo_batch(**batch) == result
    assert odoo.count_records(TAG, ["name", "like", prefix]) == proxy.count_requests("create") == 6
    assert [line["change"] for line in read_write_lines(faulty_replica)] == [result["change"]] * 3
    other_agent.odoo_undo(change=result["change"])
    assert odoo.count_records(TAG, ["name", "like", prefix]) == 0


def test_import_killed_in_third_transaction_has_audit_lines_and_undo(
    odoo, proxy, faulty_replica, start_faulty_call, other_agent
):
    prefix = make_unique_name()
    # Each level of the hierarchy is one transaction.
    data = f"name,parent_id\n{prefix} A,\n{prefix} B,{prefix} A\n{prefix} C,{prefix} B\n"
    arguments = {"model": TAG, "format": "csv", "data": data, "idempotency_key": "k"}
    proxy.inject_fault("create", None, times=2)
    proxy.inject_fault("create", "hang_and_drop")
    start_faulty_call("data_import", arguments)
    wait_until(lambda: proxy.count_requests("create") == 3)
    faulty_replica.kill()

    with expect_error("outcome_unknown") as error:
        other_agent.data_import(**arguments)
    [entry] = error["committed"]
    committed_ids = [record_id for ids in parse_ranges(entry["ids"]) for record_id in ids]
    assert committed_ids == sorted(odoo.search_ids(TAG, ["name", "like", prefix]))
    assert (error["committed_rows"], error["unknown_rows"]) == ("2-3", "4")
    assert [line["change"] for line in read_write_lines(faulty_replica)] == [error["change"]] * 3
    other_agent.odoo_undo(change=error["change"])
    assert odoo.count_records(TAG, ["name", "like", prefix]) == 0


def test_payment_committed_after_sigkill_is_not_repeated_with_new_key(
    odoo, proxy, faulty_replica, start_faulty_call, other_agent
):
    invoice = odoo.create_invoice()
    payment = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    payment |= {"wizard": {"button": "primary"}}
    proxy.inject_fault("action_create_payments", "hang")
    start_faulty_call("odoo_call_method", payment | {"idempotency_key": "first"})
    wait_until(lambda: proxy.count_requests("action_create_payments"))
    faulty_replica.kill()

    with expect_error("outcome_unknown"):
        other_agent.odoo_call_method(**payment, idempotency_key="first")
    assert odoo.read_payments(invoice) == []
    with expect_error("rate_limited", "retry_after"):
        other_agent.odoo_call_method(**payment, idempotency_key="second")
    proxy.release_event.set()

    assert len(wait_until(lambda: odoo.read_payments(invoice))) == proxy.count_requests("action_create_payments") == 1
    assert read_write_lines(faulty_replica)[-1]["method"] == "action_create_payments"
