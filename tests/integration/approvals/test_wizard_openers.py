"""A button and the wizard that it opens need one approval, which covers only what its page displayed."""

from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.scenarios import PRIMARY_BUTTON, build_button_step, build_step
from tests.support.service import expect_error

INVOICE, ORDER, TRANSFER = "account.move", "sale.order", "stock.picking"
RULES = """
max_records = 2
ask = [
    "account.move:action_register_payment",
    "account.move:action_reverse",
    "sale.order:action_cancel",
    "stock.picking:button_validate",
]
"""


@pytest.fixture
def agent(start_with_rules):
    return start_with_rules(RULES)


def read_paid_amounts(odoo, invoice):
    return [payment["amount"] for payment in odoo.read_payments(invoice)]


def create_invoices_with_emails(odoo, invoice_count):
    """Return the ids of `invoice_count` invoices, and the email address of each one's customer."""
    addresses = [f"customer{index}@example.com" for index in range(invoice_count)]
    return [odoo.create_invoice(partner_id=odoo.create_partner(email=address)) for address in addresses], addresses


def count_sent_invoices(odoo, invoices):
    """Count the `invoices` that are sent, or queued for Odoo's scheduled action."""
    names = ["is_move_sent", odoo.find_field_name(INVOICE, "sending_data", "send_and_print_values", "is_move_sent")]
    return sum(any(row[name] for name in names) for row in odoo(INVOICE, "read", invoices, names))


def get_send_label(odoo):
    return odoo.select_by_version(18, "Send", "Send & Print")


def test_one_page_shows_the_defaults_of_a_wizard_whose_button_asks(odoo, agent):
    invoice = odoo.create_invoice(1234)
    pay = partial(agent.odoo_call_method, model=INVOICE, ids=[invoice], method="action_register_payment")
    assert not pay(dry_run=True)["needs_approval"]
    assert pay(dry_run=True, wizard=PRIMARY_BUTTON)["needs_approval"]

    error = expect_approval_request(partial(pay, wizard=PRIMARY_BUTTON), "action_register_payment")
    approver = Approver(error["url"])
    assert "Amount 1,234.00" in approver.page_text and "Journal Bank" in approver.page_text
    assert odoo.read_field(INVOICE, invoice, "name") in approver.page_text
    assert "has already run" not in approver.page_text
    assert read_paid_amounts(odoo, invoice) == []

    approver.submit_decision("approve").raise_for_status()
    assert read_paid_amounts(odoo, invoice) == [1234]


@LAST_ODOO
def test_dry_run_predicts_a_rule_that_covers_the_wizard(odoo, start_with_rules):
    agent = start_with_rules('ask = ["account.payment:action_post"]')
    arguments = {"model": INVOICE, "ids": [odoo.create_invoice()], "method": "action_register_payment"}

    assert agent.odoo_call_method(**arguments, wizard=PRIMARY_BUTTON, dry_run=True)["needs_approval"]


def test_only_the_second_call_of_a_wizard_asks(odoo, agent):
    invoice = odoo.create_invoice()
    reverse = partial(agent.odoo_call_method, model=INVOICE, ids=[invoice], method="action_reverse")
    wizard = PRIMARY_BUTTON | {"token": reverse()["wizard"]["token"], "values": {"reason": "Damaged goods"}}

    run_with_approval(agent, partial(reverse, wizard=wizard), "Damaged goods")

    assert odoo.count_records(INVOICE, ["reversed_entry_id", "=", invoice]) == 1


@LAST_ODOO
def test_approval_of_a_wizard_fails_if_its_default_has_changed(odoo, admin, agent):
    invoice = odoo.create_invoice(100)
    arguments = {"model": INVOICE, "ids": [invoice], "method": "action_register_payment"}
    approver = Approver(
        expect_approval_request(lambda: agent.odoo_call_method(**arguments, wizard=PRIMARY_BUTTON))["url"]
    )
    admin.odoo_call_method(**arguments, wizard=PRIMARY_BUTTON | {"values": {"amount": 30}})

    assert "have changed" in approver.submit_decision("approve").text
    assert read_paid_amounts(odoo, invoice) == [30]


@LAST_ODOO
def test_opened_wizard_is_not_a_part_that_has_run(odoo, start_with_rules):
    agent, invoice = start_with_rules('ask = ["account.payment.register"]'), odoo.create_invoice()
    steps = [
        build_step("odoo_read", model=INVOICE, ids=[invoice], fields=["name"]),
        build_button_step(INVOICE, [invoice], "action_register_payment", wizard=PRIMARY_BUTTON),
    ]
    approver = Approver(expect_approval_request(lambda: agent.odoo_batch(steps=steps))["url"])

    assert "has already run" not in approver.page_text
    approver.submit_decision("approve").raise_for_status()
    assert read_paid_amounts(odoo, invoice) == [100]


def test_sending_above_the_limit_asks_once_with_both_reasons_and_the_recipients(odoo, agent):
    invoices, addresses = create_invoices_with_emails(odoo, 3)
    send = partial(agent.odoo_call_method, model=INVOICE, ids=invoices, method=get_send_label(odoo))

    run_with_approval(agent, partial(send, wizard=PRIMARY_BUTTON), "the limit is 2", "send 3 emails", *addresses)

    assert count_sent_invoices(odoo, invoices) == 3


def test_label_on_several_records_presses_the_button_of_the_list(odoo, admin):
    invoices, _ = create_invoices_with_emails(odoo, 2)
    press = partial(admin.odoo_call_method, model=INVOICE, ids=invoices)

    with expect_error("invalid_input", "one record at a time", odoo.select_by_version(18, "action_send_and_print", "")):
        press(method="action_invoice_sent")
    assert press(method=get_send_label(odoo))["wizard"]["model"].startswith(("account.move.send", "account.invoice"))


def test_each_customer_gets_only_their_own_invoice(odoo, admin):
    if odoo.version >= 17:
        pytest.skip("the wizard that sends invoices has no composer")
    invoices, _ = create_invoices_with_emails(odoo, 2)
    wizard = PRIMARY_BUTTON | {"values": {"is_print": False}}

    admin.odoo_call_method(model=INVOICE, ids=invoices, method=get_send_label(odoo), wizard=wizard)

    for invoice in invoices:
        domain = [["model", "=", INVOICE], ["res_id", "=", invoice]]
        [email] = odoo("mail.mail", "search_read", domain, ["recipient_ids", "attachment_ids"])
        assert email["recipient_ids"] == odoo.read_field(INVOICE, invoice, "partner_id")[:1]
        assert len(email["attachment_ids"]) == 1


def test_approval_of_a_button_that_may_act_covers_the_displayed_wizard_input(odoo, agent):
    transfer = odoo.create_partial_transfer()
    validate = partial(agent.odoo_call_method, model=TRANSFER, ids=[transfer], method="button_validate")

    run_with_approval(agent, partial(validate, wizard=PRIMARY_BUTTON), "is Create Backorder")

    assert odoo.count_records(TRANSFER, ["backorder_id", "=", transfer]) == 1


@pytest.mark.parametrize("is_batch", [False, True])
def test_page_of_a_scrap_names_the_product_and_the_primary_button(odoo, start_with_rules, is_batch):
    agent, name = start_with_rules('ask = ["stock.scrap:action_validate"]'), make_unique_name()
    scrap = odoo.create("stock.scrap", product_id=odoo.create_product(name=name), product_uom_id=1, scrap_qty=7)
    step = build_button_step("stock.scrap", [scrap], "Validate", wizard=PRIMARY_BUTTON)

    error = expect_approval_request(
        lambda: agent.odoo_batch(steps=[step]) if is_batch else agent.odoo_call_method(**step["arguments"])
    )

    page_text = Approver(error["url"]).page_text
    assert f"Product {name} Quantity 7" in page_text and "stock.warn.insufficient.qty.scrap is Discard" in page_text


@LAST_ODOO
def test_page_of_a_wizard_says_that_a_button_that_may_act_was_pressed(odoo, start_with_rules):
    agent = start_with_rules('ask = ["stock.backorder.confirmation"]')
    validate = partial(agent.odoo_call_method, model=TRANSFER, method="button_validate", wizard=PRIMARY_BUTTON)

    run_with_approval(agent, partial(validate, ids=[odoo.create_partial_transfer()]), "opened the dialog")


@pytest.mark.parametrize("is_name_moved", [False, True])
def test_approved_wizard_input_covers_only_the_displayed_records(odoo, agent, is_name_moved):
    if odoo.version not in (16, 17, 18):
        pytest.skip("only Odoo 16 to 18 have a wizard that emails a cancellation")
    name, order = make_unique_name(), odoo.create_order()
    odoo(ORDER, "action_confirm", [order])
    author = odoo.create_partner(name=name)
    wizard = {"button": "action_cancel", "values": {"author_id": name}}
    error = expect_approval_request(
        lambda: agent.odoo_call_method(model=ORDER, ids=[order], method="action_cancel", wizard=wizard)
    )
    approver = Approver(error["url"])
    assert f"(#{author})" in approver.page_text
    if is_name_moved:
        odoo("res.partner", "write", [author], {"name": make_unique_name()})
        odoo.create_partner(name=name)

    assert ("later part" in approver.submit_decision("approve").text) == is_name_moved
    assert odoo.read_field(ORDER, order, "state") == ("sale" if is_name_moved else "cancel")
