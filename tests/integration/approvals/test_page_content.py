"""An approval page shows every difference, a wrong name fails before it is shown, and a dry run changes nothing."""

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.scenarios import build_button_step, build_quote_to_payment_steps, build_step
from tests.support.service import expect_error

CONTACT, ORDER, INVOICE = "res.partner", "sale.order", "account.move"
RULES = """
ask = ["res.partner:write", "sale.order:write", "sale.order:Confirm", "mail.template", "account.payment.register"]
open = ["mail.template:write"]
open_fields = ["mail.template:body_html"]
"""


@pytest.fixture
def agent(start_with_rules):
    return start_with_rules(RULES)


def open_page(call):
    return Approver(expect_approval_request(call)["url"])


@LAST_ODOO
def test_page_shows_source_and_invisible_characters(odoo, agent):
    body = '<p>Dear <t t-out="object.{}"></t>,</p>'.format
    template = odoo.create(
        "mail.template", name="x", model_id=odoo.resolve_xml_id("base.model_res_partner"), body_html=body("name")
    )
    rich_text = {"body_html": "<p>Call <b>Ann</b></p>"}
    steps = [
        build_step("odoo_write", model="mail.template", ids=[odoo.create("mail.template", name="x")], values=rich_text),
        build_step("odoo_write", model="mail.template", ids=[template], values={"body_html": body("credit_limit")}),
        build_step(
            "odoo_write",
            model=CONTACT,
            ids=[odoo.create_partner()],
            values={"ref": "12\u202e34"},
        ),
    ]

    page_text = open_page(lambda: agent.odoo_batch(steps=steps)).page_text

    assert 't-out="object.name"' in page_text and f"→ {body('credit_limit')}" in page_text, page_text
    assert "12⟦U+202E⟧34" in page_text
    assert "Call Ann" in page_text and "<b>" not in page_text


@LAST_ODOO
def test_page_lists_a_new_line_for_each_of_its_parents(odoo, agent):
    contacts = [odoo.create_partner() for _ in range(2)]
    values = {"child_ids": [[0, 0, {"name": "Ann"}]]}

    assert "Create: 2 × Contact" in open_page(lambda: agent.execute_kw(CONTACT, "write", contacts, values)).page_text


@LAST_ODOO
def test_approval_is_rejected_if_a_displayed_datetime_has_changed(odoo, agent):
    source, order = odoo.create_order(commitment_date="2027-03-01 12:00:00"), odoo.create_order()
    values = {"commitment_date": "$source.commitment_date"}
    steps = [
        build_step("odoo_read", "source", model=ORDER, ids=[source]),
        build_step("odoo_write", model=ORDER, ids=[order], values=values),
    ]
    page = open_page(lambda: agent.odoo_batch(steps=steps))
    odoo(ORDER, "write", [source], {"commitment_date": "2031-09-09 12:00:00"})

    assert page.submit_decision("approve").status_code == 409
    assert odoo.read_field(ORDER, order, "commitment_date") is False

    run_with_approval(agent, lambda: agent.odoo_write(model=ORDER, ids=[order], values={"commitment_date": "now"}))
    assert odoo.read_field(ORDER, order, "commitment_date")


def test_wrong_name_fails_before_a_person_is_asked(odoo, agent):
    customer, product = make_unique_name("Customer"), make_unique_name("Lamp")
    odoo.create_partner(name=customer), odoo.create_product(name=product)
    *steps, _ = build_quote_to_payment_steps(customer, product)
    wizard = {"button": "primary", "values": {"journal_id": "Nobody Ltd"}}
    wrong_steps = [
        build_button_step(INVOICE, "$invoicing.created", "action_register_payment", wizard=wizard),
        build_step("odoo_write", model=ORDER, ids="$order", values={"order_line": [{"product_id": "Nobody Ltd"}]}),
        build_step("odoo_post_message", model=ORDER, id="$order", body="Hi", to=["Nobody Ltd"]),
        build_step("odoo_schedule_activity", model=ORDER, id="$order", summary="Call", user="Nobody Ltd"),
    ]
    batches = [build_quote_to_payment_steps("Nobody Ltd", product), *([*steps, step] for step in wrong_steps)]

    for batch_steps in batches:
        with expect_error("not_found", "Nobody Ltd"):
            agent.odoo_batch(steps=batch_steps)
    assert odoo.count_records(ORDER, ["partner_id.name", "=", customer]) == 0


@LAST_ODOO
def test_wrong_name_in_wizard_input_fails_before_its_button_asks(odoo, start_with_rules):
    agent = start_with_rules('ask = ["account.move:action_register_payment"]')
    arguments = {"model": INVOICE, "ids": [odoo.create_invoice()], "method": "action_register_payment"}

    with expect_error("not_found", "Nobody Ltd"):
        agent.odoo_call_method(**arguments, wizard={"button": "primary", "values": {"journal_id": "Nobody Ltd"}})
    expect_approval_request(
        lambda: agent.odoo_call_method(**arguments, wizard={"button": "primary", "values": {"journal_id": "Bank"}})
    )


def test_dry_run_predicts_approval_and_changes_nothing(odoo, agent, recorder):
    customer, product = make_unique_name("Customer"), make_unique_name("Lamp")
    odoo.create_partner(name=customer), odoo.create_product(name=product)
    order, invoice, duplicates = odoo.create_order(), odoo.create_invoice(), [odoo.create_partner() for _ in range(2)]
    odoo(ORDER, "action_confirm", [order])
    wizard = {"button": "primary"}
    calls = [
        ({"model": INVOICE, "ids": [invoice], "method": "action_register_payment"}, False),
        ({"model": INVOICE, "ids": [invoice], "method": "action_register_payment", "wizard": wizard}, True),
        ({"model": ORDER, "ids": [order], "method": "Create Invoice", "wizard": wizard}, False),
        ({"model": CONTACT, "ids": duplicates, "method": "Merge", "wizard": wizard}, True),
    ]

    with recorder.record() as diff:
        results = [agent.odoo_call_method(**arguments, dry_run=True) for arguments, _ in calls]
        batch_result = agent.odoo_batch(steps=build_quote_to_payment_steps(customer, product), dry_run=True)

    assert [result["needs_approval"] for result in results] == [expected for _, expected in calls]
    assert batch_result["needs_approval"] is True and product in str(batch_result["page"])
    assert diff.exclude_transient() == []


def test_email_from_a_template_is_sent_after_its_approval(odoo, start_with_rules):
    agent, customer = start_with_rules('ask = ["mail.compose.message"]'), odoo.create_partner(email="a@example.com")
    arguments = {"model": ORDER, "ids": [odoo.create_order(partner_id=customer)], "method": "action_quotation_send"}

    run_with_approval(agent, lambda: agent.odoo_call_method(**arguments, wizard={"button": "primary"}), "(source)")

    assert odoo.read_field(ORDER, arguments["ids"][0], "state") == "sent"


@LAST_ODOO
def test_page_shows_that_a_new_record_adopts_an_existing_line(odoo, agent):
    child = odoo.create_partner(parent_id=odoo.create_partner(is_company=True))
    values = {"name": make_unique_name(), "is_company": True, "child_ids": [[4, child]]}

    page_text = open_page(lambda: agent.odoo_create(model=CONTACT, values=values)).page_text

    assert "Related Company The new record" in " ".join(page_text.replace(":", " ").split()), page_text
    assert "empty" not in page_text
