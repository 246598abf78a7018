"""Buttons and the wizards that they open."""

import pytest

from tests.conftest import FIRST_ODOO
from tests.support.proxy import build_rpc_error
from tests.support.scenarios import PRIMARY_BUTTON
from tests.support.service import assert_all_fail, expect_error


def press_button(agent, model, record_id, method, /, **wizard):
    """Call `method` on one record through `odoo_call_method`, with the keyword arguments as the `wizard` argument."""
    return agent.odoo_call_method(model=model, ids=[record_id], method=method, wizard=wizard)


def find_move_field_names(odoo):
    """Return this Odoo version's field names for a transfer's moves and for a move's done quantity."""
    moves_field = odoo.find_field_name("stock.picking", "move_ids", "move_lines")
    quantity_field = odoo.find_field_name("stock.move", "quantity_done", "quantity")
    return moves_field, quantity_field


def read_payment_amounts(odoo, invoice):
    """Return the amounts of all payments of the partner of `invoice`."""
    partner = odoo.read_field("account.move", invoice, "partner_id")[0]
    return [row["amount"] for row in odoo("account.payment", "search_read", [["partner_id", "=", partner]], ["amount"])]


def test_method_returning_none_or_false_succeeds(odoo, get_agent, credential_type):
    agent, invoice = get_agent("admin", credential_type), odoo.create_invoice(post=False)
    for method, state in (("action_post", "posted"), ("button_draft", "draft")):
        result = press_button(agent, "account.move", invoice, method)
        assert (result["status"], result["records"][0]["state"]) == ("done", state)
        assert odoo.read_field("account.move", invoice, "state") == state


def test_ids_are_accepted_in_args_and_model_method_returns_raw_result(odoo, admin):
    order = odoo.create_order()
    assert (
        admin.odoo_call_method(model="sale.order", method="action_confirm", args=[[order]])["records"][0]["state"]
        == "sale"
    )
    count_result = admin.odoo_call_method(model="sale.order", method="search_count", args=[[["id", "=", order]]])
    assert count_result == {"status": "done", "result": 1}


def test_button_without_ids_is_rejected(get_agent, credential_type):
    agent = get_agent("admin", credential_type)
    for ids in ([], None):
        with expect_error("invalid_input", "ids"):
            agent.odoo_call_method(model="sale.order", method="action_confirm", ids=ids)
    for args in ([], [[]]):
        with expect_error("invalid_input", "ids"):
            agent.execute_kw("sale.order", "action_confirm", *args)
    with expect_error("not_found", 999999):
        press_button(agent, "sale.order", 999999, "action_confirm")


def test_hidden_button_is_rejected(odoo, admin):
    order = odoo.create_order()
    with expect_error("rejected", "draft", "action_confirm"):
        press_button(admin, "sale.order", order, "action_draft")


def test_wizard_token_completes_wizard_only_once(odoo, get_agent, credential_type):
    agent, invoice = get_agent("admin", credential_type), odoo.create_invoice()
    pending_result = press_button(agent, "account.move", invoice, "action_register_payment", values={}, button="")
    assert pending_result["status"] == "needs_input" and read_payment_amounts(odoo, invoice) == []
    wizard = pending_result["wizard"]
    assert wizard["fields"]["amount"]["default"] == 100 and wizard["primary"] == "action_create_payments"
    assert isinstance(wizard["fields"]["journal_id"]["default"][1], str)

    wizard_arguments = {"token": wizard["token"], "button": "primary"}
    with expect_error("invalid_input", "amount"):
        press_button(
            agent, "account.move", invoice, "action_register_payment", **wizard_arguments, values={"amuont": 40}
        )
    final_result = press_button(
        agent, "account.move", invoice, "action_register_payment", **wizard_arguments, values={"amount": 40}
    )
    assert (final_result["status"], final_result["records"][0]["amount_residual"]) == ("done", 60)
    with expect_error("not_found", "token"):
        press_button(agent, "account.move", invoice, "action_register_payment", **wizard_arguments)
    assert read_payment_amounts(odoo, invoice) == [40]


def test_execute_kw_notes_that_wizard_is_incomplete(odoo, admin):
    result = admin.odoo_execute_kw(
        model="account.move", method="action_register_payment", args=[[odoo.create_invoice()]]
    )
    assert result["result"]["res_model"] == "account.payment.register" and "not done" in result["note"]


def test_partial_delivery_creates_backorder(odoo, get_agent, credential_type):
    agent = get_agent("admin", credential_type)
    [delivery] = press_button(agent, "sale.order", odoo.create_order((5,)), "action_confirm")["created"][
        "stock.picking"
    ]
    moves_field, quantity_field = find_move_field_names(odoo)
    [move] = odoo.read_field("stock.picking", delivery["id"], moves_field)
    agent.odoo_write(
        model="stock.picking", ids=[delivery["id"]], values={moves_field: [{"id": move, quantity_field: 2}]}
    )

    pending_result = press_button(agent, "stock.picking", delivery["id"], "button_validate")
    assert (
        pending_result["status"] == "needs_input"
        and odoo.read_field("stock.picking", delivery["id"], "state") != "done"
    )
    final_result = press_button(
        agent,
        "stock.picking",
        delivery["id"],
        "button_validate",
        token=pending_result["wizard"]["token"],
        button="Create Backorder",
    )
    [backorder] = final_result["created"]["stock.picking"]
    assert odoo.read_field("stock.picking", delivery["id"], "state") == "done"
    assert (
        odoo.read_field(
            "stock.move", odoo.read_field("stock.picking", backorder["id"], moves_field)[0], "product_uom_qty"
        )
        == 3
    )


def test_chained_wizards_are_completed_in_sequence(odoo, admin):
    flags = {odoo.find_field_name("res.company", "stock_text_confirmation", "stock_move_sms_validation"): True}
    odoo("res.company", "write", [1], flags | {"has_received_warning_stock_sms": False})
    order = odoo.create_order((5,), partner_id=odoo.create_partner(phone="+1 555 0100"))
    [delivery] = press_button(admin, "sale.order", order, "action_confirm")["created"]["stock.picking"]
    moves_field, quantity_field = find_move_field_names(odoo)
    odoo("stock.move", "write", odoo.read_field("stock.picking", delivery["id"], moves_field), {quantity_field: 2})
    buttons = {"confirm.stock.sms": "dont_send_sms", "stock.backorder.confirmation": "No Backorder"}

    validate_arguments = {"model": "stock.picking", "ids": [delivery["id"]], "method": "Validate"}
    result, wizard_models = admin.odoo_call_method(**validate_arguments, context={"skip_sms": False}), []
    while result["status"] == "needs_input":
        wizard = result["wizard"]
        wizard_models.append(wizard["model"])
        assert wizard["model"] != "confirm.stock.sms" or "SMS" in wizard["text"]
        result = press_button(
            admin, "stock.picking", delivery["id"], "Validate", token=wizard["token"], button=buttons[wizard["model"]]
        )
    assert (
        sorted(wizard_models) == sorted(buttons) and odoo.read_field("stock.picking", delivery["id"], "state") == "done"
    )


def test_reversal_wizard_creates_credit_note(odoo, get_agent, credential_type):
    agent, invoice = get_agent("admin", credential_type), odoo.create_invoice()
    final_result = press_button(
        agent, "account.move", invoice, "action_reverse", values={"reason": "Damaged"}, **PRIMARY_BUTTON
    )
    [credit_note] = final_result["created"]["account.move"]
    [row] = odoo("account.move", "read", [credit_note["id"]], ["move_type", "reversed_entry_id", "ref", "amount_total"])
    assert (row["move_type"], row["reversed_entry_id"][0], row["amount_total"]) == ("out_refund", invoice, 100)
    assert "Damaged" in row["ref"]


def test_salesperson_creates_invoice_from_order(odoo, get_agent, credential_type):
    agent = get_agent("sales", credential_type)
    values = {
        "partner_id": odoo.create_partner(),
        "order_line": [{"product_id": odoo.create_product(invoice_policy="order")}],
    }
    [order] = agent.odoo_create(model="sale.order", values=values)["ids"]
    press_button(agent, "sale.order", order, "Confirm")
    wizard = dict(PRIMARY_BUTTON)
    if credential_type == "key":
        with expect_error("invalid_input", '"wizard": {"model"'):
            press_button(agent, "sale.order", order, "Create Invoice", **wizard)
        wizard["model"] = "sale.advance.payment.inv"
    [invoice] = press_button(agent, "sale.order", order, "Create Invoice", **wizard)["created"]["account.move"]
    assert odoo.read_field("sale.order", order, "invoice_ids") == [invoice["id"]]


def test_action_button_marks_lead_as_lost(odoo, get_agent, credential_type):
    agent, lead = get_agent("admin", credential_type), odoo.create("crm.lead", name="x", type="opportunity")
    label = odoo.select_by_version(16, "Lost", "Mark Lost")
    result = press_button(agent, "crm.lead", lead, label, values={"lost_reason_id": "Too expensive"}, **PRIMARY_BUTTON)
    assert result["records"][0]["active"] is False
    assert (
        odoo.read_field("crm.lead", lead, odoo.find_field_name("crm.lead", "lost_reason_id", "lost_reason"))[1]
        == "Too expensive"
    )


@pytest.mark.parametrize(
    "model", ["sale.order", "account.move", "stock.picking", "crm.lead", "purchase.order", "res.partner"]
)
@FIRST_ODOO
def test_every_listed_button_succeeds_or_is_rejected(odoo, admin, model):
    source_ids = odoo.search_ids(model, limit=1, order="id", offset=3)
    outcomes = set()
    for name in admin.odoo_describe_model(model=model)["buttons"]:
        copy_ids = odoo(model, "copy", source_ids)
        result = admin.send_request(
            "tools/call", {"name": "odoo_call_method", "arguments": {"model": model, "ids": copy_ids, "method": name}}
        )
        text = result["content"][0]["text"]
        assert text.startswith(('{"status"', '{"error":"rejected"', '{"error":"forbidden"')), (name, text)
        outcomes.add(text[:9])
    assert '{"status"' in outcomes


def test_sending_quotation_skips_layout_setup_wizard(odoo, admin):
    odoo("res.company", "write", [1], {"external_report_layout_id": False})
    assert (
        press_button(admin, "sale.order", odoo.create_order(), "action_quotation_send")["wizard"]["model"]
        == "mail.compose.message"
    )


def test_blank_form_and_unused_wizard_values_are_reported(odoo, admin):
    lead = odoo.create("crm.lead", name="x", type="opportunity", partner_id=odoo.create_partner())
    result = press_button(admin, "crm.lead", lead, "New Quotation", values={"note": "x"}, **PRIMARY_BUTTON)
    assert "no sale.order was made" in result["result"]["note"] and "not used" in result["note"]
    assert odoo.read_field("crm.lead", lead, "order_ids") == []


def test_record_deleted_by_method_is_reported(odoo, admin):
    contact = odoo.create_partner()
    assert admin.odoo_call_method(model="res.partner", ids=[contact], method="unlink")["gone"] == [contact]


def test_linked_existing_document_is_not_reported_as_created(odoo, admin):
    lead, order = odoo.create("crm.lead", name="x", type="opportunity"), odoo.create_order()
    result = admin.odoo_call_method(model="crm.lead", ids=[lead], method="write", args=[{"order_ids": [[4, order]]}])
    assert "created" not in result and odoo.read_field("crm.lead", lead, "order_ids") == [order]


def test_wizard_lines_can_be_modified(odoo, admin):
    [delivery] = press_button(admin, "sale.order", odoo.create_order((5,)), "action_confirm")["created"][
        "stock.picking"
    ]
    moves_field, quantity_field = find_move_field_names(odoo)
    odoo("stock.move", "write", odoo.read_field("stock.picking", delivery["id"], moves_field), {quantity_field: 5})
    odoo("stock.picking", "button_validate", [delivery["id"]], context={"skip_sms": True})
    wizard = press_button(admin, "stock.picking", delivery["id"], "Return")["wizard"]
    [line] = wizard["fields"]["product_return_moves"]["default"]
    values = {"product_return_moves": [line | {"quantity": 2}]}
    final_result = press_button(
        admin, "stock.picking", delivery["id"], "Return", token=wizard["token"], values=values, **PRIMARY_BUTTON
    )
    [return_picking] = final_result["created"]["stock.picking"]
    assert [
        odoo.read_field("stock.move", move, "product_uom_qty")
        for move in odoo.read_field("stock.picking", return_picking["id"], moves_field)
    ] == [2]


def test_wizard_token_is_bound_to_its_method_and_records(odoo, admin):
    invoice, other_invoice = odoo.create_invoice(), odoo.create_invoice()
    wizard_arguments = {
        "token": press_button(admin, "account.move", invoice, "action_register_payment")["wizard"]["token"],
        **PRIMARY_BUTTON,
    }
    attempts = [
        lambda: press_button(admin, "account.move", other_invoice, "action_register_payment", **wizard_arguments),
        lambda: press_button(admin, "account.move", invoice, "button_draft", **wizard_arguments),
        lambda: admin.odoo_call_method(
            model="account.move", method="action_register_payment", args=[[other_invoice]], wizard=wizard_arguments
        ),
    ]
    assert_all_fail("invalid_input", attempts, "token is for", invoice)
    assert read_payment_amounts(odoo, invoice) == []
    press_button(
        admin, "account.move", invoice, odoo.select_by_version(18, "Pay", "Register Payment"), **wizard_arguments
    )
    assert read_payment_amounts(odoo, invoice) == [100]


def test_wizard_values_persist_until_button_is_pressed(odoo, admin):
    invoice = odoo.create_invoice()
    token = press_button(admin, "account.move", invoice, "action_register_payment", values={"amount": 40})["wizard"][
        "token"
    ]
    press_button(admin, "account.move", invoice, "action_register_payment", token=token, **PRIMARY_BUTTON)
    assert read_payment_amounts(odoo, invoice) == [40]


def test_hidden_button_is_rejected_by_every_tool_and_on_view_error(odoo, start_service, proxy):
    agent = start_service(odoo_url=proxy.url)
    line = {"product_id": odoo.create_product(), "product_qty": 1, "price_unit": 1}
    cancelled, draft = (
        odoo.create("purchase.order", partner_id=odoo.create_partner(), order_line=[[0, 0, line]]) for _ in range(2)
    )
    odoo("purchase.order", "button_cancel", [cancelled])
    attempts = [
        lambda: press_button(agent, "purchase.order", cancelled, "button_approve"),
        lambda: agent.execute_kw("purchase.order", "button_approve", [cancelled]),
        lambda: agent.execute_kw("purchase.order", "button_approve", ids=[cancelled]),
    ]
    proxy.inject_fault(
        odoo.select_by_version(16, "get_views", "fields_view_get"),
        build_rpc_error("odoo.exceptions.UserError", "No view"),
        times=5,
    )
    assert_all_fail("rejected", attempts, "No view")
    proxy.pending_faults.clear()
    assert_all_fail("rejected", attempts, "state: cancel")
    assert [odoo.read_field("purchase.order", cancelled, name) for name in ("state", "picking_ids")] == ["cancel", []]
    agent.execute_kw("purchase.order", "button_confirm", [draft])
    assert odoo.read_field("purchase.order", draft, "state") == "purchase"


def test_wizard_is_rejected_after_record_state_changes(odoo, admin):
    order = odoo.create_order()
    odoo("sale.order", "action_confirm", [order])
    token = press_button(admin, "sale.order", order, "Create Invoice")["wizard"]["token"]
    odoo("sale.order", "action_cancel", [order], context={"disable_cancel_warning": True})
    with expect_error("rejected", "state has changed"):
        values = {"advance_payment_method": "percentage", "amount": 10}
        press_button(admin, "sale.order", order, "Create Invoice", token=token, values=values, **PRIMARY_BUTTON)
    assert odoo.read_field("sale.order", order, "invoice_ids") == []


def test_execute_kw_rejects_winning_a_lost_lead(odoo, admin):
    lead = odoo.create("crm.lead", name="x", type="opportunity")
    odoo("crm.lead", "action_set_lost", [lead])
    with expect_error("rejected", "does not offer"):
        admin.execute_kw("crm.lead", "action_set_won_rainbowman", [lead])


def test_salesperson_sends_invoice_without_payment_access(odoo, sales):
    invoice = odoo.create_invoice(
        invoice_user_id=sales.odoo_whoami()["user"]["id"], partner_id=odoo.create_partner(email="a@example.com")
    )
    odoo(
        "res.company", "write", [1], {"external_report_layout_id": odoo.resolve_xml_id("web.external_layout_standard")}
    )
    assert sales.execute_kw("account.move", "action_invoice_sent", [invoice])["target"] == "new"


def test_wizard_token_is_bound_to_its_database(odoo, start_service, proxy):
    payment_arguments = {"model": "account.move", "ids": [odoo.create_invoice()], "method": "action_register_payment"}
    token = start_service(odoo_url=proxy.url).odoo_call_method(**payment_arguments)["wizard"]["token"]
    with expect_error("not_found", "another database"):
        start_service().odoo_call_method(**payment_arguments, wizard={"token": token, "button": "primary"})


def test_wizard_describes_line_fields(odoo, admin):
    order = odoo.create_order((5,))
    [delivery] = press_button(admin, "sale.order", order, "action_confirm")["created"]["stock.picking"]
    moves_field, quantity_field = find_move_field_names(odoo)
    odoo("stock.move", "write", odoo.read_field("stock.picking", delivery["id"], moves_field), {quantity_field: 5})
    press_button(admin, "stock.picking", delivery["id"], "Validate")

    lines = press_button(admin, "stock.picking", delivery["id"], "Return")["wizard"]["fields"]["product_return_moves"]
    assert lines["line_fields"]["quantity"] == "float"
