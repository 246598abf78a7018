"""Statements of docs/security.md and docs/changes.md about roles, approval requests, undo and retention."""

import time
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from app.approvals import repository
from app.utils.units import DAY
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, FIELDS, LABELS, ORDER, TAG
from tests.support.service import expect_error

CUSTOM_MODEL = "x_contract"


@pytest.fixture
def tag(database):
    return database.create(TAG, name="Silver", color=1)


def test_action_also_needs_read_on_its_model(start_agent):
    with expect_error("forbidden", f"{TAG}:read"):
        start_agent(f'allow = ["{TAG}:create"]').odoo_create(model=TAG, values={"name": "Gold"})


def test_only_an_exact_rule_lifts_the_check_on_method_arguments(start_agent, database, create_contacts):
    ids = [database.create(ORDER, partner_id=create_contacts(1)[0])]
    call = {"model": ORDER, "ids": ids, "method": "action_confirm", "kwargs": {"access_token": "A"}, "dry_run": True}

    with expect_error("forbidden", "access_token"):
        start_agent(f'open = ["*", "{ORDER}"]').odoo_call_method(**call)
    assert start_agent(f'open = ["{ORDER}:action_confirm"]').odoo_call_method(**call)["dry_run"]


def test_page_shows_the_source_if_only_the_markup_changes(start_agent, open_approval_page, database, monkeypatch):
    monkeypatch.setitem(FIELDS[TAG], "note", FIELDS[TAG]["color"] | {"type": "html", "string": "Note"})
    agent, ids = start_agent(f'ask = ["{TAG}"]'), [database.create(TAG, name="Gold", note="<p>Pay</p>")]

    def read_page_text(note):
        error = expect_approval_request(lambda: agent.odoo_write(model=TAG, ids=ids, values={"note": note}))
        return open_approval_page(error).page_text

    assert "<p><b>Pay</b></p>" in read_page_text("<p><b>Pay</b></p>")
    assert "(source)" not in read_page_text("<p><b>Wait</b></p>")


def test_approval_requests_have_a_daily_quota(start_agent, monkeypatch):
    monkeypatch.setattr(repository, "DAILY_QUOTA_BYTES", repository.MIN_QUOTA_BYTES)
    agent = start_agent(f'ask = ["{TAG}"]')

    expect_approval_request(lambda: agent.odoo_create(model=TAG, values={"name": "Gold"}))
    with expect_error("rate_limited", "too many approvals"):
        agent.odoo_create(model=TAG, values={"name": "Silver"})


def test_name_with_a_token_can_be_compared_and_other_text_cannot(agent, database):
    url = f"https://erp.example.com/my/orders/7?access_token={'a' * 32}"
    contact = database.create(CONTACT, name=url, function=url)

    assert agent.search_ids(CONTACT, [["name", ">", "https"]]) == [contact]
    with expect_error("invalid_input", "secret links"):
        agent.search_ids(CONTACT, [["function", ">", "https"]])


def test_undo_cannot_be_undone(agent, tag, database):
    change_id = agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})["change"]
    with capture_logs() as events:
        agent.odoo_undo(change=change_id)
    [undo_change_id] = (event["change"] for event in events if event["event"] == "write")

    with expect_error("rejected", "itself an undo"):
        agent.odoo_undo(change=undo_change_id)
    assert database.read_column(TAG, "color") == [1]


def test_undo_leaves_a_lost_write_of_lines(start_agent, fake_odoo, create_contacts, database):
    agent, ids = start_agent(f'open = ["{BANK_ACCOUNT}"]'), create_contacts(1)
    fake_odoo.drop_response("write")
    with expect_error("outcome_unknown") as error:
        agent.odoo_write(model=CONTACT, ids=ids, values={"ref": "A", "bank_ids": [{"acc_number": "IT60"}]})

    with expect_error("rejected", "can't revert it"):
        agent.odoo_undo(change=error["change"])
    assert database.read_column(BANK_ACCOUNT, "acc_number") == ["IT60"]


def test_job_expires_after_one_day_and_undo_after_30_days(agent, tag, monkeypatch):
    change_id = agent.odoo_write(model=TAG, ids=[tag], values={"color": 2}, idempotency_key="k")["change"]

    def advance_store_clock(days):
        monkeypatch.setattr("app.storage.sqlite.time", SimpleNamespace(time=lambda: time.time() + days * DAY))

    advance_store_clock(0.9)
    assert agent.odoo_job(job="k")["status"] == "done"
    advance_store_clock(1.1)
    with expect_error("not_found"):
        agent.odoo_job(job="k")
    advance_store_clock(29.9)
    assert agent.odoo_undo(change=change_id, dry_run=True)["restored"] == {TAG: 1}
    advance_store_clock(30.1)
    with expect_error("not_found"):
        agent.odoo_undo(change=change_id)


def test_key_is_stored_in_the_data_directory_only_without_mcp_secret_key(start_agent, tmp_path):
    start_agent(mcp_data_dir=tmp_path / "default")
    start_agent(mcp_data_dir=tmp_path / "configured", mcp_secret_key="k" * 32)

    assert list(tmp_path.glob("*/secret.key")) == [tmp_path / "default/secret.key"]


@pytest.fixture
def custom_document_model(monkeypatch):
    """Adds a model with a chatter and the state `draft`, for which the service has no rules."""
    message_field = FIELDS[CONTACT]["bank_ids"] | {"relation": "mail.message", "relation_field": "res_id"}
    monkeypatch.setitem(FIELDS, CUSTOM_MODEL, FIELDS[ORDER] | {"message_ids": message_field})
    monkeypatch.setitem(LABELS, CUSTOM_MODEL, "Contract")
    message_fields = dict.fromkeys(
        ("model", "message_type", "body", "subtype_id", "res_id", "is_internal"), FIELDS[ORDER]["name"]
    )
    monkeypatch.setitem(FIELDS, "mail.message", FIELDS["mail.message"] | message_fields)


def test_confirmed_document_of_a_custom_model_needs_approval(custom_document_model, agent, database):
    def create_document(state, tracked_edit_count):
        document_id = database.create(CUSTOM_MODEL, name="C1", state=state)
        for _ in range(tracked_edit_count):
            database.create("mail.message", model=CUSTOM_MODEL, res_id=document_id, message_type="notification")
        return document_id

    def is_approval_needed(document_id):
        return agent.odoo_unlink(model=CUSTOM_MODEL, ids=[document_id], dry_run=True)["needs_approval"]

    assert is_approval_needed(create_document("sale", 0))
    assert is_approval_needed(create_document("draft", 2))
    assert not is_approval_needed(create_document("draft", 1))
