"""A call with an idempotency key is executed once, with both the SQLite store and the Redis store."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.storage import locks
from tests.conftest import LAST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import SHORT_LEASE_COMMAND, expect_error, serve_in_subprocess, wait_until

pytestmark = LAST_ODOO


@pytest.fixture
def name():
    return make_unique_name()


@pytest.fixture
def create_partner(name):
    """A function that creates a partner with the idempotency key "k"."""
    return lambda agent, **overrides: agent.odoo_create(
        **{"model": "res.partner", "values": {"name": name}, "idempotency_key": "k", **overrides}
    )


@pytest.fixture
def find_partner_ids(odoo, name):
    return lambda: odoo.search_ids("res.partner", ["name", "=", name])


def test_concurrent_calls_on_two_services_execute_once(start_service, store_settings, create_partner, find_partner_ids):
    agents = [start_service(**store_settings) for _ in range(2)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(create_partner, agents * 4))
    assert results == [results[0]] * 8 and find_partner_ids() == results[0]["ids"]
    assert create_partner(agents[0]) == results[0]
    with expect_error("invalid_input", "other arguments"):
        create_partner(agents[1], values={"name": "another"})


def test_every_write_tool_accepts_idempotency_key(odoo, admin, name):
    lead, deleted_partner = odoo.create("crm.lead", name=name), odoo.create_partner()
    lead_arguments = {"model": "crm.lead", "id": lead}
    arguments_by_tool = {
        "odoo_write": {"model": "crm.lead", "ids": [lead], "values": {"tag_ids": [{"name": name}]}},
        "odoo_unlink": {"model": "res.partner", "ids": [deleted_partner]},
        "odoo_execute_kw": {"model": "crm.lead", "method": "copy", "args": [[lead]]},
        "odoo_call_method": {"model": "sale.order", "method": "action_confirm", "ids": [odoo.create_order()]},
        "odoo_post_message": {**lead_arguments, "body": name},
        "odoo_schedule_activity": {**lead_arguments, "summary": name},
        "odoo_attach_file": {**lead_arguments, "name": name, "text": "x"},
        "data_import": {"model": "res.partner", "format": "csv", "data": f"name\n{name}"},
    }
    for tool, arguments in arguments_by_tool.items():
        raw_arguments = {"arguments": {**arguments, "idempotency_key": f"{name} {tool}"}}
        assert admin.call_tool(tool, raw_arguments) == admin.call_tool(tool, raw_arguments), tool
    name_field_by_model = {
        "res.partner": "name",
        "mail.activity": "summary",
        "ir.attachment": "name",
        "crm.lead": "name",
    }
    assert [odoo.count_records(model, [field, "like", name]) for model, field in name_field_by_model.items()] == [
        1,
        1,
        1,
        2,
    ]


def test_dry_run_and_rejected_call_do_not_consume_key(start_service, create_partner, find_partner_ids):
    agent = start_service()
    create_partner(agent, dry_run=True)
    with expect_error("not_found"):
        create_partner(agent, values={"name": "x", "country_id": "Itlay"})
    with expect_error("rejected"):
        create_partner(agent, values={"city": "A contact needs a name"})
    assert create_partner(agent)["ids"] == find_partner_ids()


@pytest.mark.parametrize("fault", ["lose_reply", "bad_gateway"])
def test_lost_response_is_replayed_as_outcome_unknown(
    start_service, proxy, credential_type, create_partner, find_partner_ids, fault
):
    agent = start_service(credential_type=credential_type, odoo_url=proxy.url)
    proxy.inject_fault("create", fault)
    for _ in range(2):
        with expect_error("outcome_unknown") as error:
            create_partner(agent)
    assert "odoo.internal" not in str(error)
    assert len(find_partner_ids()) == proxy.count_requests("create") == 1


def test_key_of_killed_process_is_not_executed_again(
    odoo, start_service, proxy, connect_agent, tmp_path, create_partner
):
    proxy.inject_fault("create", "hang")
    with (
        serve_in_subprocess(
            tmp_path, SHORT_LEASE_COMMAND, **odoo.get_account_settings() | {"odoo_url": proxy.url}
        ) as process,
        ThreadPoolExecutor() as threads,
    ):
        threads.submit(create_partner, connect_agent(process.url))
        wait_until(lambda: proxy.count_requests("create"))
        process.kill()
    with expect_error("outcome_unknown", "not run again"):
        create_partner(start_service(odoo_url=proxy.url))
    assert proxy.count_requests("create") == 1


def test_slow_call_renews_lock_of_its_key(start_service, proxy, create_partner, find_partner_ids, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.1)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    agent = start_service(odoo_url=proxy.url)
    proxy.inject_fault("create", "hang")
    with ThreadPoolExecutor() as threads:
        first_call = threads.submit(create_partner, agent)
        wait_until(lambda: proxy.count_requests("create"))
        second_call = threads.submit(create_partner, agent)
        time.sleep(1.5)
        proxy.release_event.set()
        assert first_call.result()["ids"] == second_call.result()["ids"] == find_partner_ids()
