"""Calls that modify the same record are serialized, so the second call reads the first call's writes."""

import pytest

from app.storage import locks
from tests.conftest import LAST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import SHORT_LEASE_COMMAND, expect_error, serve_in_subprocess, wait_until

pytestmark = LAST_ODOO
PRIMARY_BUTTON = {"button": "primary"}


def pay_invoice(agent, invoice, **wizard):
    return agent.odoo_call_method(model="account.move", ids=[invoice], method="action_register_payment", wizard=wizard)


def collect_outcomes(calls):
    return sorted(call.exception().error["error"] if call.exception() else "done" for call in calls)


@pytest.fixture
def agents(start_service, store_settings):
    """The agents of two services that share a store."""
    return [start_service(**store_settings) for _ in range(2)]


def test_concurrent_calls_pay_invoice_once(odoo, agents, thread_pool):
    for invoice in [odoo.create_invoice() for _ in range(3)]:
        assert collect_outcomes(
            [thread_pool.submit(pay_invoice, agent, invoice, **PRIMARY_BUTTON) for agent in agents]
        ) == ["done", "rejected"]
        assert len(odoo.read_payments(invoice)) == 1


def test_two_open_wizards_pay_invoice_once(odoo, agents, thread_pool):
    invoice = odoo.create_invoice()
    tokens = [pay_invoice(agent, invoice)["wizard"]["token"] for agent in agents]
    calls = [
        thread_pool.submit(pay_invoice, agent, invoice, token=token, **PRIMARY_BUTTON)
        for agent, token in zip(agents, tokens, strict=True)
    ]
    assert collect_outcomes(calls) == ["done", "rejected"] and len(odoo.read_payments(invoice)) == 1


def test_saved_wizards_pay_invoice_once_through_execute_kw(odoo, admin, thread_pool):
    invoice = odoo.create_invoice()
    context = {"active_model": "account.move", "active_ids": [invoice]}
    wizards = [odoo("account.payment.register", "create", {}, context=context) for _ in range(2)]
    calls = [
        thread_pool.submit(admin.execute_kw, "account.payment.register", "action_create_payments", [wizard])
        for wizard in wizards
    ]
    assert collect_outcomes(calls) == ["done", "rejected"] and len(odoo.read_payments(invoice)) == 1


def test_concurrent_imports_by_key_create_each_record_once(odoo, agents, thread_pool):
    name = make_unique_name()
    data = "\n".join(["ref,name", *(f"{name} {index},{name}" for index in range(30))])
    calls = [
        thread_pool.submit(
            agent.data_import, model="res.partner", format="csv", key="ref", data=data + "\n" * blank_rows
        )
        # `blank_rows` makes the calls differ: identical calls would share one job.
        for blank_rows, agent in enumerate(agents)
    ]
    assert sorted(call.result()["created"] for call in calls) == [0, 30]
    assert odoo.count_records("res.partner", ["name", "=", name]) == 30


def test_lock_wait_times_out_and_blocks_no_other_record(odoo, start_service, proxy, thread_pool, monkeypatch):
    for name, seconds in {"ACQUIRE_TIMEOUT_SECONDS": 3, "LEASE_SECONDS": 2, "RENEWAL_SECONDS": 0.1}.items():
        monkeypatch.setattr(locks, name, seconds)
    agent, locked_partner, unlocked_partner = (
        start_service(odoo_url=proxy.url),
        odoo.create_partner(),
        odoo.create_partner(),
    )
    proxy.inject_fault("write", "hang")
    first_call = thread_pool.submit(
        agent.odoo_write, model="res.partner", ids=[locked_partner], values={"city": "First"}
    )
    wait_until(lambda: proxy.count_requests("write"))
    with expect_error("rate_limited", "same records"):
        agent.odoo_write(model="res.partner", ids=[unlocked_partner, locked_partner], values={"city": "Second"})
    agent.odoo_write(model="res.partner", ids=[unlocked_partner], values={"city": "Free"})
    proxy.release_event.set()
    first_call.result()
    assert [odoo.read_field("res.partner", partner, "city") for partner in (locked_partner, unlocked_partner)] == [
        "First",
        "Free",
    ]


def test_write_of_killed_process_stays_locked_for_the_commit_timeout(
    odoo, start_service, proxy, connect_agent, thread_pool, tmp_path
):
    write_arguments = {"model": "res.partner", "ids": [odoo.create_partner()]}
    settings = odoo.get_account_settings() | {"odoo_url": proxy.url}
    proxy.inject_fault("write", "hang")
    with serve_in_subprocess(tmp_path, SHORT_LEASE_COMMAND, **settings) as process:
        thread_pool.submit(connect_agent(process.url).odoo_write, **write_arguments, values={"zip": "1"})
        wait_until(lambda: proxy.count_requests("write"))
        process.kill()

    with expect_error("rate_limited", "may still commit") as error:
        start_service().odoo_write(**write_arguments, values={"city": "After"})
    assert 200 < error["retry_after"] <= 300
