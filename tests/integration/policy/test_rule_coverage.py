"""A rule on a button also holds for Odoo's other methods, wizards and field values that have the button's effect."""

from datetime import date, timedelta
from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import run_with_approval
from tests.support.service import expect_error

MOVE, PAYMENT, ORDER, LEAD = "account.move", "account.payment", "sale.order", "crm.lead"
MASS_POST, MASS_CANCEL = "validate.account.move", "sale.mass.cancel.orders"
ERROR_CODES = {"deny": "forbidden", "ask": "needs_approval"}


@pytest.fixture
def assert_covered(recorder):
    """A function that asserts that each call fails with the error of `key`, cites `rule`, and changes no record."""

    def assert_covered(key, rule, *calls):
        for call in calls:
            with recorder.record() as diff, expect_error(ERROR_CODES[key], rule, "may have its effect", "`open`"):
                call()
            assert not diff.exclude_transient()

    return assert_covered


def create_payment(odoo):
    return odoo.create(PAYMENT, partner_id=odoo.create_partner(), amount=10, payment_type="inbound")


def test_rule_on_posting_covers_other_routes(odoo, start_with_rules, assert_covered):
    rule = "account.move:action_post"
    agent = start_with_rules(f'ask = ["{rule}"]')
    draft, posted, payment = odoo.create_invoice(post=False), odoo.create_invoice(), create_payment(odoo)
    auto_post = {"auto_post": odoo.select_by_version(16, "at_date", True)}
    wizard_id = odoo(MASS_POST, "create", {}, context={"active_model": MOVE, "active_ids": [draft]})

    def reverse(days):
        values = {"date": str(date.today() + timedelta(days))}
        wizard = {"button": "primary", "values": values}
        agent.odoo_call_method(model=MOVE, ids=[posted], method="action_reverse", wizard=wizard)

    assert_covered(
        "ask",
        rule,
        lambda: agent.execute_kw(MASS_POST, "validate_move", [wizard_id]),
        lambda: agent.execute_kw(PAYMENT, "action_post", [payment]),
        lambda: agent.odoo_call_method(model=PAYMENT, ids=[payment], method="Post Payments"),  # A server action.
        lambda: agent.execute_kw(MOVE, "write", [draft], auto_post),
        lambda: agent.execute_kw(MOVE, "copy", [draft], auto_post),
        lambda: agent.execute_kw(MOVE, "create", auto_post),
        lambda: reverse(days=9),  # Odoo posts a future reversal automatically.
    )
    if method := {14: "post", 15: "post", 19: "action_validate_moves_with_confirmation"}.get(odoo.version):
        assert_covered("ask", rule, lambda: agent.execute_kw(MOVE, method, [draft]))

    agent.odoo_write(model=MOVE, ids=[draft], values={"ref": "edited"})
    agent.execute_kw(MOVE, "button_cancel", [draft])
    reverse(days=-1)
    agent.odoo_call_method(model=MOVE, ids=[posted], method="action_register_payment", wizard={"button": "primary"})
    run_with_approval(agent, lambda: agent.execute_kw(PAYMENT, "action_post", [payment]), rule)
    assert odoo.read_field(PAYMENT, payment, "state") != "draft"


def test_rules_by_label_cover_other_routes(odoo, start_with_rules, assert_covered):
    won, lost = (f"{LEAD}:{label}" for label in odoo.select_by_version(15, ("Won", "Lost"), ("Mark Won", "Mark Lost")))
    rules = f'deny = ["{ORDER}:Confirm", "{ORDER}:action_cancel", "{won}", "{lost}"]\nopen_fields = ["{ORDER}:state"]'
    agent = start_with_rules(rules, user="sales")
    order, lead = odoo.create_order(user_id=False), odoo.create(LEAD, name="Lead", type="opportunity", user_id=False)
    [won_stage, *_], [*_, open_stage] = (odoo.search_ids("crm.stage", ["is_won", "=", flag]) for flag in (True, False))

    assert_covered(
        "deny",
        f"{ORDER}:Confirm",
        lambda: agent.execute_kw(ORDER, "write", [order], {"state": "sale"}),
        lambda: agent.odoo_create(model=ORDER, values={"partner_id": 1, "state": "sale"}),
    )
    if odoo.version >= 17:
        wizard = agent.execute_kw(MASS_CANCEL, "create", {"sale_order_ids": [[6, 0, [order]]]})
        assert_covered("deny", "action_cancel", lambda: agent.execute_kw(MASS_CANCEL, "action_mass_cancel", [wizard]))
    assert_covered(
        "deny",
        won,
        lambda: agent.execute_kw(LEAD, "action_set_won", [lead]),
        lambda: agent.odoo_write(model=LEAD, ids=[lead], values={"stage_id": won_stage}),
        lambda: agent.odoo_write(model=LEAD, ids=[lead], values={"probability": 100}),
    )
    assert_covered(
        "deny",
        lost,
        lambda: agent.execute_kw(LEAD, "toggle_active", [lead]),
        lambda: agent.execute_kw(LEAD, "write", [lead], {"active": None}),
    )
    with expect_error("forbidden", "action_set_lost"):  # On Odoo 15 and 16, this method is itself a Lost button.
        agent.execute_kw(LEAD, "action_set_lost", [lead])

    agent.odoo_write(model=LEAD, ids=[lead], values={"stage_id": open_stage, "probability": 50})
    agent.odoo_write(model=ORDER, ids=[order], values={"client_order_ref": "edited"})
    agent.odoo_call_method(model=ORDER, ids=[order], method="action_quotation_send")


def test_rules_on_paying_sending_and_approving_cover_other_routes(odoo, start_with_rules, assert_covered):
    pay, send, approve = f"{PAYMENT}:action_post", f"{ORDER}:action_quotation_send", "purchase.order:button_approve"
    agent = start_with_rules(f'ask = ["{pay}", "{send}", "{approve}"]')
    invoice, order = odoo.create_invoice(post=False), odoo.create_order()
    purchase = odoo.create("purchase.order", partner_id=odoo.create_partner())
    owner = odoo.select_by_version(17, {"res_ids": str([order])}, {"res_id": order})
    template = {"model": ORDER, "template_id": odoo.resolve_xml_id("sale.email_template_edi_sale"), **owner}
    send_method = odoo.select_by_version(15, "action_send_mail", "send_mail")

    def register_payment():
        agent.odoo_call_method(
            model=MOVE, ids=[invoice], method="action_register_payment", wizard={"button": "primary"}
        )

    agent.execute_kw(MOVE, "action_post", [invoice])
    assert_covered("ask", pay, register_payment)
    assert_covered("ask", approve, lambda: agent.execute_kw("purchase.order", "button_confirm", [purchase]))
    composer = odoo.create("mail.compose.message", **template)
    assert_covered("ask", send, lambda: agent.execute_kw("mail.compose.message", send_method, [composer]))

    run_with_approval(agent, register_payment)
    assert len(odoo.read_payments(invoice)) == 1


def test_rules_on_stock_and_manufacturing_cover_other_routes(odoo, start_with_rules, assert_covered):
    scrap_rule, cancel_rule = "stock.scrap:Validate", "mrp.production:action_cancel"
    agent = start_with_rules(f'deny = ["{scrap_rule}", "{cancel_rule}"]')
    product = odoo.create_product()
    values = {"product_id": product, "product_uom_id": odoo.read_field("product.product", product, "uom_id")[0]}
    scrap, production = odoo.create("stock.scrap", **values), odoo.create("mrp.production", **values)

    assert_covered("deny", scrap_rule, lambda: agent.execute_kw("stock.scrap", "do_scrap", [scrap]))
    if odoo.version >= 16:
        assert_covered("deny", cancel_rule, lambda: agent.execute_kw("mrp.production", "action_merge", [production]))
    agent.odoo_write(model="mrp.production", ids=[production], values={"origin": "edited"})


def test_rule_on_confirming_covers_producing_from_a_draft(odoo, start_with_rules, assert_covered):
    rule, product = "mrp.production:action_confirm", odoo.create_product()
    agent = start_with_rules(f'deny = ["{rule}"]')
    values = {"product_id": product, "product_uom_id": odoo.read_field("product.product", product, "uom_id")[0]}
    production = odoo.create("mrp.production", **values)
    produce = partial(agent.execute_kw, "mrp.production", "write", [production], {"qty_producing": 1})
    create = partial(agent.execute_kw, "mrp.production", "create", values | {"qty_producing": 1})

    assert_covered("deny", rule, produce, create)
    odoo("mrp.production", "write", [production], {"state": "confirmed"})
    produce()


def test_rule_on_validating_covers_edits_of_a_validated_transfer(odoo, start_with_rules, assert_covered):
    rule = "stock.picking:button_validate"
    agent, order = start_with_rules(f'deny = ["{rule}"]'), odoo.create_order()
    odoo(ORDER, "action_confirm", [order])
    [transfer] = odoo.read_field(ORDER, order, "picking_ids")
    [move] = odoo.search_ids("stock.move", ["picking_id", "=", transfer])
    quantity = odoo.select_by_version(17, "quantity", "quantity_done")
    line_quantity = odoo.select_by_version(17, "quantity", "qty_done")

    agent.execute_kw("stock.move", "write", [move], {quantity: 3})
    odoo("stock.picking", "button_validate", [transfer], context={"skip_sms": True})
    [line, *_] = odoo.search_ids("stock.move.line", ["move_id", "=", move])
    assert_covered(
        "deny",
        rule,
        lambda: agent.execute_kw("stock.move", "write", [move], {quantity: 9}),
        lambda: agent.execute_kw("stock.move.line", "write", [line], {line_quantity: 9}),
        lambda: agent.execute_kw("stock.move.line", "copy", [line], {line_quantity: 9}),
        lambda: agent.execute_kw("stock.move.line", "copy", [line], {"picking_id": transfer}),
    )
    agent.execute_kw("stock.picking", "write", [transfer], {"note": "edited"})


@LAST_ODOO
def test_rule_on_applying_a_count_allows_entering_it(odoo, start_with_rules):
    if odoo.version < 18:
        pytest.skip("needs the field is_storable")
    agent = start_with_rules('deny = ["stock.quant:action_apply_inventory"]')
    location = odoo.resolve_xml_id("stock.stock_location_stock")
    quant = odoo.create("stock.quant", product_id=odoo.create_product(is_storable=True), location_id=location)

    agent.execute_kw("stock.quant", "action_set_inventory_quantity", [quant])

    assert odoo.read_field("stock.quant", quant, "inventory_quantity_set")
