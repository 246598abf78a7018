"""A dry run of a batch or a button gives the approval page and `needs_approval`, and changes nothing."""

import json

import pytest

from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, ORDER, TAG
from tests.support.scenarios import build_button_step, build_step
from tests.support.service import expect_error

ASK_BEFORE_CONFIRMING = 'ask = ["sale.order:action_confirm"]'


@pytest.fixture
def order(database):
    customer = database.create(CONTACT, name="Acme", email="acme@example.com", function="CEO")
    return database.create(ORDER, name="S1", partner_id=customer)


@pytest.mark.parametrize("rules", ["", ASK_BEFORE_CONFIRMING])
def test_button_is_previewed_and_not_pressed(start_agent, order, fake_odoo, rules):
    agent = start_agent(rules)

    result = agent.odoo_call_method(model=ORDER, ids=[order], method="Confirm", dry_run=True)

    assert (result["dry_run"], result["needs_approval"]) == (True, bool(rules))
    assert result["page"] == [
        {"title": "Press “Confirm”: Sales Order", "records": [{"name": f"S1 · Acme · Quotation (#{order})"}]}
    ]
    assert fake_odoo.count_calls("action_confirm") == 0 and agent.odoo_job()["jobs"] == []


@pytest.mark.parametrize("rules", ["", ASK_BEFORE_CONFIRMING])
def test_batch_runs_only_its_leading_reads(start_agent, order, fake_odoo, rules):
    steps = [
        build_step("odoo_search_read", "customer", model=CONTACT, domain=[["name", "=", "Acme"]], fields=["name"]),
        build_step("odoo_write", model=CONTACT, ids="$customer", values={"function": "Buyer"}),
        build_step("odoo_create", "order", model=ORDER, values={"partner_id": "$customer"}),
        build_button_step(ORDER, "$order", "Confirm"),
    ]

    result = start_agent(rules).odoo_batch(steps=steps, dry_run=True)

    assert result["needs_approval"] is bool(rules) and "steps[3]" in result["unchecked"]
    assert [record["name"] for record in result["steps"][0]["records"]] == ["Acme"]
    assert [section["title"] for section in result["page"]] == [
        "Step 2. Change: Contact",
        "Step 3. Create: Sales Order",
        "Step 4. Press “Confirm”: Sales Order",
    ]
    assert result["page"][0]["records"][0]["values"] == ["Job Position: CEO → Buyer"]
    assert [fake_odoo.count_calls(method) for method in ("create", "write", "action_confirm")] == [0, 0, 0]


def test_batch_counts_its_steps_together(start_agent, create_contacts):
    steps = [build_step("odoo_write", model=CONTACT, ids=create_contacts(21), values={"ref": "x"}) for _ in range(2)]

    result = start_agent("max_records = 30").odoo_batch(steps=steps, dry_run=True)

    assert result["needs_approval"] is True
    assert [(len(section["records"]), section["more_records"]) for section in result["page"]] == [(20, 1)] * 2


def test_batch_does_not_cancel_a_job(agent, order):
    with expect_error("needs_approval") as error:
        agent.odoo_create(model=BANK_ACCOUNT, values={"partner_id": "Acme", "acc_number": "IBAN-A"})

    agent.odoo_batch(steps=[build_step("odoo_job", job=error["job"], cancel=True)], dry_run=True)

    assert agent.odoo_job()["jobs"][0]["status"] == "awaiting_approval"


def test_batch_reports_an_unknown_name(agent):
    with expect_error("not_found", "Nobody Ltd"):
        agent.odoo_batch(
            steps=[build_step("odoo_create", model=ORDER, values={"partner_id": "Nobody Ltd"})], dry_run=True
        )


def test_dry_run_does_not_use_up_the_idempotency_key(agent, database):
    arguments = {"steps": [build_step("odoo_create", model=TAG, values={"name": "Gold"})], "idempotency_key": "k"}

    agent.odoo_batch(**arguments, dry_run=True)
    agent.odoo_batch(**arguments)

    assert database.read_column(TAG, "name") == ["Gold"]


def test_page_omits_a_field_that_the_policy_hides(start_agent, order):
    steps = [build_step("odoo_create", model=ORDER, values={"partner_id": "Acme"})]
    assert "acme@example.com" in json.dumps(start_agent().odoo_batch(steps=steps, dry_run=True))

    result = start_agent('hidden_fields = ["res.partner:email"]').odoo_batch(steps=steps, dry_run=True)
    assert "Acme" in json.dumps(result) and "acme@example.com" not in json.dumps(result)


@pytest.mark.parametrize(
    ("tool", "arguments", "needs_approval"),
    [
        ("odoo_create", {"model": TAG, "values": {"name": "Gold"}}, False),
        ("odoo_create", {"model": BANK_ACCOUNT, "values": {"partner_id": "Acme", "acc_number": "IBAN-A"}}, True),
        ("odoo_write", {"model": CONTACT, "domain": [["name", "=", "Acme"]], "values": {"ref": "x"}}, False),
        ("data_import", {"model": TAG, "format": "csv", "data": "name\nGold"}, False),
        ("odoo_call_method", {"model": TAG, "method": "search_count", "args": [[]]}, False),
    ],
)
def test_every_dry_run_states_whether_it_needs_approval(agent, order, tool, arguments, needs_approval):
    assert agent.call_tool(tool, {"arguments": arguments | {"dry_run": True}})["needs_approval"] is needs_approval
