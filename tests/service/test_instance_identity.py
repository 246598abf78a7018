"""Keys, jobs, undo logs and approvals belong to the instance, whichever URL reaches it, and to no other database."""

import pytest

from tests.support.approvals import Approver, expect_approval_request
from tests.support.fake_odoo.methods import ModelMethods
from tests.support.fake_odoo.schema import BANK_ACCOUNT, LABELS, TAG
from tests.support.service import expect_error

OTHER_URL = "https://public.invalid:8443/"
CREATE_ARGUMENTS = {"model": TAG, "values": {"name": "Gold"}, "idempotency_key": "k"}


@pytest.fixture
def change_fingerprint(database, monkeypatch):
    """A function that changes one `attribute` of the database, as if the next service reached another Odoo."""
    language = database.create("res.lang", create_date="2020-01-01 00:00:00")
    parameter = database.create("ir.config_parameter", key="database.uuid", value="first")

    def change_fingerprint(attribute):
        if attribute == "created_at":
            database.write("res.lang", [language], create_date="2021-01-01 00:00:00")
        elif attribute == "uuid":
            database.write("ir.config_parameter", [parameter], value="second")
        else:
            monkeypatch.setattr(ModelMethods, "get_base_url", lambda *_, **__: "https://staging.example.com")

    return change_fingerprint


@pytest.fixture
def request_approval(create_contacts):
    """A function that makes `agent` request approval for a bank account, and returns the error."""
    values = {"partner_id": create_contacts(1)[0], "acc_number": "IT60"}
    return lambda agent: expect_approval_request(lambda: agent.odoo_create(model=BANK_ACCOUNT, values=values))


def test_key_job_and_undo_are_shared_between_urls(start_agent, database):
    agent, other_agent = start_agent(), start_agent(odoo_url=OTHER_URL)
    result = agent.odoo_create(**CREATE_ARGUMENTS)

    assert other_agent.odoo_create(**CREATE_ARGUMENTS) == other_agent.odoo_job(job="k")["result"] == result
    other_result = other_agent.odoo_create(**CREATE_ARGUMENTS | {"idempotency_key": "other"})
    assert agent.odoo_create(**CREATE_ARGUMENTS | {"idempotency_key": "other"}) == other_result

    other_agent.odoo_undo(change=result["change"])
    assert database.search(TAG) == other_result["ids"]


def test_concurrent_first_calls_through_several_urls_run_once(start_agent, thread_pool, database):
    agents = [start_agent(odoo_url=f"http://odoo-{index}.invalid") for index in range(4)]

    results = list(thread_pool.map(lambda agent: agent.odoo_create(**CREATE_ARGUMENTS), agents))

    assert [result["ids"] for result in results] == [database.search(TAG)] * 4


def test_request_is_approved_through_another_url(start_agent, request_approval, fake_odoo, browser, database):
    agent, other_agent = start_agent(), start_agent(odoo_url=OTHER_URL)
    for requester, approver_replica in ((agent, other_agent), (other_agent, agent)):
        error = request_approval(requester)
        url = error["url"].replace(requester.url, approver_replica.url)
        Approver(url, "admin", fake_odoo.admin.api_key, browser).submit_decision("approve")

        assert requester.odoo_job(job=error["job"])["status"] == "done"
    assert len(database.search(BANK_ACCOUNT)) == 2


@pytest.mark.parametrize(
    ("attribute", "settings"),
    [
        ("created_at", {}),
        ("created_at", {"odoo_url": OTHER_URL}),
        ("uuid", {}),
        ("uuid", {"odoo_url": OTHER_URL}),
        ("base_url", {"odoo_url": OTHER_URL}),
        ("base_url", {"odoo_db": "other"}),
    ],
)
def test_another_database_shares_no_key_undo_or_approval(
    start_agent, change_fingerprint, request_approval, browser, database, attribute, settings
):
    agent = start_agent()
    result, error = agent.odoo_create(**CREATE_ARGUMENTS), request_approval(agent)
    change_fingerprint(attribute)
    other_agent = start_agent(**settings)

    with expect_error("not_found"):
        other_agent.odoo_undo(change=result["change"])
    assert browser.get(error["url"].replace(agent.url, other_agent.url)).status_code == 410
    assert other_agent.odoo_create(**CREATE_ARGUMENTS)["ids"] != result["ids"]
    assert agent.odoo_create(**CREATE_ARGUMENTS) == result


def test_new_base_url_at_the_same_address_is_the_same_database(start_agent, change_fingerprint):
    result = start_agent().odoo_create(**CREATE_ARGUMENTS)
    change_fingerprint("base_url")

    assert start_agent().odoo_create(**CREATE_ARGUMENTS) == result
    assert start_agent(odoo_url=OTHER_URL).odoo_create(**CREATE_ARGUMENTS) == result


def test_user_who_cannot_read_the_uuid_is_on_the_same_database(start_agent, change_fingerprint, fake_odoo, monkeypatch):
    monkeypatch.setitem(LABELS, "ir.config_parameter", "System Parameter")
    user = fake_odoo.create_user("ann", denied=["ir.config_parameter:read"])
    start_agent().odoo_create(**CREATE_ARGUMENTS)
    result = start_agent(user=user).odoo_create(**CREATE_ARGUMENTS)

    assert start_agent(user=user, odoo_url=OTHER_URL).odoo_create(**CREATE_ARGUMENTS) == result


def test_new_secret_key_does_not_block_new_writes(start_agent, database):
    start_agent(mcp_secret_key="a" * 32).odoo_create(**CREATE_ARGUMENTS)

    start_agent(mcp_secret_key="b" * 32).odoo_create(model=TAG, values={"name": "Silver"})
    assert database.read_column(TAG, "name") == ["Gold", "Silver"]
