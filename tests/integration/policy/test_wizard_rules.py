"""A rule on a button also holds for the wizard that it opens."""

import pytest

from tests.conftest import FIRST_ODOO
from tests.support.service import expect_error

INVOICE_WIZARD = "sale.advance.payment.inv"


@pytest.fixture
def order(odoo):
    """A confirmed order that the user `sales` can invoice."""
    line = {"product_id": odoo.create_product(invoice_policy="order")}
    order = odoo.create_order(order_line=[[0, 0, line]], user_id=False)
    odoo("sale.order", "action_confirm", [order])
    return order


@FIRST_ODOO
def test_rule_on_a_button_holds_for_a_wizard_that_is_created_directly(odoo, start_with_rules, order):
    if odoo.version < 16:
        pytest.skip("the invoicing wizard takes its orders from the context, which a caller can't set")
    agent = start_with_rules('deny = ["sale.order:Create Invoice"]\nask = ["account.move:action_register_payment"]')
    invoice = odoo.create_invoice()
    lines = odoo.search_ids("account.move.line", ["move_id", "=", invoice], ["amount_residual", ">", 0])

    wizard = agent.execute_kw(INVOICE_WIZARD, "create", {"sale_order_ids": [[6, 0, [order]]]})
    with expect_error("forbidden", "sale.order:", INVOICE_WIZARD):
        agent.execute_kw(INVOICE_WIZARD, "create_invoices", [wizard])
    assert not odoo.read_field("sale.order", order, "invoice_ids")

    wizard = agent.execute_kw("account.payment.register", "create", {"line_ids": [[6, 0, lines]]})
    with expect_error("needs_approval"):
        agent.execute_kw("account.payment.register", "action_create_payments", [wizard])
    assert not odoo.read_payments(invoice)

    agent.odoo_call_method(model="sale.order", ids=[order], method="Cancel", wizard={"button": "primary"})
    assert odoo.read_field("sale.order", order, "state") == "cancel"
    if odoo.version >= 17:  # The first version with this wizard, which no rule names.
        wizard = agent.execute_kw("sale.mass.cancel.orders", "create", {"sale_order_ids": [[6, 0, [order]]]})
        agent.execute_kw("sale.mass.cancel.orders", "action_mass_cancel", [wizard])
