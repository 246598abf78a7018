"""Deleting a document that was ever posted or confirmed needs approval, and deleting any other draft doesn't."""

from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import expect_approval_request, run_with_approval

DELETION_REASON = "delete a document that was posted or confirmed"
HISTORY_REASON = "change the history of a document that was posted or confirmed"
MANAGER_GROUPS = ("sales_team.group_sale_manager", "stock.group_stock_manager", "account.group_account_manager")


@pytest.fixture(scope="module")
def manager_login(odoo):
    """The login of a user who may delete documents, but can't read tracking values."""
    user_id, login = odoo.create_base_user()
    commands = [[4, odoo.resolve_xml_id(group)] for group in MANAGER_GROUPS]
    odoo("res.users", "write", [user_id], {odoo.find_field_name("res.users", "group_ids", "groups_id"): commands})
    return login


@pytest.fixture
def manager(start_service, manager_login):
    return start_service(odoo_user=manager_login, odoo_password="a long password")


def call_methods(odoo, model, record_id, *methods):
    for method in methods:
        odoo(model, method, [record_id], context={"disable_cancel_warning": True})
    return record_id


def create_reset_order(odoo):
    """Create a quotation that was confirmed. It has no transfer, so its chatter is the only evidence."""
    order = odoo.create_order(order_line=[[0, 0, {"product_id": odoo.create_product(type="service")}]])
    return call_methods(odoo, "sale.order", order, "action_confirm", "action_cancel", "action_draft")


def create_transfer(odoo, *methods):
    product = odoo.create_product()
    locations = {
        "location_id": odoo.resolve_xml_id("stock.stock_location_suppliers"),
        "location_dest_id": odoo.resolve_xml_id("stock.stock_location_stock"),
    }
    move = {"product_id": product, "product_uom_qty": 1, "product_uom": odoo.resolve_xml_id("uom.product_uom_unit")}
    move |= locations | odoo.select_by_version(19, {}, {"name": "Move"})
    values = {odoo.find_field_name("stock.picking", "move_ids", "move_lines"): [[0, 0, move]], **locations}
    transfer = odoo.create("stock.picking", picking_type_id=odoo.resolve_xml_id("stock.picking_type_in"), **values)
    return call_methods(odoo, "stock.picking", transfer, *methods)


def create_payment(odoo, *methods):
    payment = odoo.create("account.payment", amount=5, partner_id=odoo.create_partner(), payment_type="inbound")
    return call_methods(odoo, "account.payment", payment, *methods)


def assert_only_confirmed_needs_approval(odoo, agent, model, confirmed_id, draft_id):
    agent.odoo_unlink(model=model, ids=[draft_id])
    call = partial(agent.odoo_unlink, model=model, ids=[confirmed_id])
    expect_approval_request(call, DELETION_REASON, f'add "{model}:unlink" to `open`')
    assert odoo.search_ids(model, ["id", "in", [confirmed_id, draft_id]]) == [confirmed_id]


def test_invoice_that_was_reset_to_draft(odoo, admin):
    invoice = odoo.create_invoice()
    admin.odoo_call_method(model="account.move", ids=[invoice], method="button_draft")

    assert_only_confirmed_needs_approval(odoo, admin, "account.move", invoice, odoo.create_invoice(post=False))
    erase_evidence = partial(admin.execute_kw, "account.move", "write", [invoice], {"posted_before": False})
    expect_approval_request(erase_evidence, HISTORY_REASON)


def test_payment_that_was_reset_to_draft(odoo, admin):
    payment = create_payment(odoo, "action_post", "action_draft")

    assert_only_confirmed_needs_approval(odoo, admin, "account.payment", payment, create_payment(odoo))


def test_cancelled_purchase_order(odoo, admin):
    confirmed_id, draft_id = odoo("purchase.order", "create", [{"partner_id": odoo.create_partner()}] * 2)
    call_methods(odoo, "purchase.order", confirmed_id, "button_confirm", "button_cancel")
    call_methods(odoo, "purchase.order", draft_id, "button_cancel")

    assert_only_confirmed_needs_approval(odoo, admin, "purchase.order", confirmed_id, draft_id)


def test_cancelled_transfer_is_identified_by_tracking_values(odoo, admin):
    transfer = create_transfer(odoo, "action_confirm", "action_cancel")
    draft_id = create_transfer(odoo, "action_cancel")
    odoo("stock.picking", "write", [draft_id], {"user_id": odoo.search_ids("res.users", ["login", "=", "sales"])[0]})

    assert_only_confirmed_needs_approval(odoo, admin, "stock.picking", transfer, draft_id)


def test_user_without_access_to_tracking_values(odoo, manager):
    order, quotation = create_reset_order(odoo), odoo.create_order()
    call_methods(odoo, "sale.order", quotation, "action_cancel", "action_draft")
    assert_only_confirmed_needs_approval(odoo, manager, "sale.order", order, quotation)

    transfer = create_transfer(odoo, "action_confirm", "action_cancel")
    assert_only_confirmed_needs_approval(odoo, manager, "stock.picking", transfer, create_transfer(odoo))


@LAST_ODOO
def test_history_messages_need_approval_and_notes_do_not(odoo, admin):
    order = create_reset_order(odoo)
    messages = odoo.read_field("sale.order", order, "message_ids")
    note = admin.odoo_post_message(model="sale.order", id=order, body="A typo")["id"]

    admin.odoo_unlink(model="mail.message", ids=[note])
    for call in (
        partial(admin.odoo_unlink, model="mail.message", ids=messages),
        partial(admin.execute_kw, "mail.message", "write", messages, {"res_id": odoo.create_order()}),
        partial(admin.execute_kw, "sale.order", "write", [order], {"message_ids": [[2, messages[0]]]}),
    ):
        expect_approval_request(call, HISTORY_REASON)
    assert odoo.read_field("sale.order", order, "message_ids") == messages


@LAST_ODOO
def test_line_command_needs_approval_and_removing_an_order_line_does_not(odoo, admin):
    order = create_reset_order(odoo)
    [line], customer = (
        odoo.read_field("sale.order", order, "order_line"),
        odoo.read_field("sale.order", order, "partner_id"),
    )

    admin.odoo_write(model="sale.order", ids=[order], values={"order_line": [[2, line]]})
    call = partial(admin.execute_kw, "res.partner", "write", [customer[0]], {"sale_order_ids": [[2, order]]})
    expect_approval_request(call, DELETION_REASON)


@LAST_ODOO
def test_undo_of_the_creation_needs_approval(odoo, admin):
    customer = odoo.create_partner()
    created = admin.odoo_create(model="sale.order", values={"partner_id": customer})
    [order] = created["ids"]
    with odoo.override_values("sale.order", order, date_order="2020-01-01"):  # Confirming sets `date_order`.
        call_methods(odoo, "sale.order", order, "action_confirm", "action_cancel", "action_draft")
    odoo("sale.order", "message_unsubscribe", [order], [customer])  # Before Odoo 19, confirming adds this follower.

    expect_approval_request(partial(admin.odoo_undo, change=created["change"]), DELETION_REASON)


def test_button_that_deletes_a_posted_entry_needs_approval(odoo, admin):
    if odoo.version < 18:
        pytest.skip("Cancelling a payment deletes its journal entry from Odoo 18 on")
    account = odoo.search_ids("account.account", ["account_type", "=", "asset_current"], ["reconcile", "=", True])[0]
    payment = create_payment(odoo)
    odoo("account.payment", "write", [payment], {"outstanding_account_id": account})
    call_methods(odoo, "account.payment", payment, "action_post", "action_draft")
    cancel_payments = partial(admin.odoo_call_method, model="account.payment", method="action_cancel")

    cancel_payments(ids=[create_payment(odoo)])
    expect_approval_request(partial(cancel_payments, ids=[payment]), DELETION_REASON, "account.move:unlink")
    assert odoo.read_field("account.payment", payment, "move_id")


@LAST_ODOO
def test_approval_or_open_rule_allows_the_deletion(odoo, admin, start_with_rules):
    orders = [create_reset_order(odoo) for _ in range(2)]

    run_with_approval(admin, partial(admin.odoo_unlink, model="sale.order", ids=orders[:1]), DELETION_REASON)
    start_with_rules('open = ["sale.order:unlink"]').odoo_unlink(model="sale.order", ids=orders[1:])

    assert odoo.search_ids("sale.order", ["id", "in", orders]) == []
