"""Label rules and hidden buttons, against Odoo's own views."""

import pytest

from tests.conftest import LAST_ODOO
from tests.support.scenarios import PRIMARY_BUTTON
from tests.support.service import assert_all_fail, assert_all_forbidden, assert_all_need_approval, expect_error

ORDER = "sale.order"


@pytest.fixture
def lock_method(odoo):
    return odoo.select_by_version(17, "action_lock", "action_done")


def list_presses(agent, order, method, **arguments):
    """Return a call of `method` through each of the two tools."""
    return [
        lambda: agent.odoo_call_method(model=ORDER, ids=[order], method=method, **arguments),
        lambda: agent.odoo_execute_kw(model=ORDER, method=method, args=[[order]], **arguments),
    ]


def test_button_that_groups_hide_is_rejected_on_a_cancelled_order(odoo, any_agent, lock_method):
    order = odoo.create_order(user_id=False)
    odoo(ORDER, "write", [order], {"state": "cancel"})
    write_date = odoo.read_field(ORDER, order, "write_date")

    assert_all_fail("rejected", list_presses(any_agent, order, lock_method), "Lock", "cancel")
    [row] = odoo(ORDER, "read", [order], ["state", "write_date", odoo.find_field_name(ORDER, "locked", "state")])
    assert (row["state"], row["write_date"], row.get("locked", False)) == ("cancel", write_date, False)


def test_method_that_is_no_button_still_runs(odoo, sales):
    order = odoo.create_order(user_id=False)

    sales.odoo_call_method(model=ORDER, ids=[order], method="action_quotation_sent")
    assert odoo.read_field(ORDER, order, "state") == "sent"


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_label_rules_hold_for_the_method_names(odoo, start_with_rules, lock_method, user):
    agent = start_with_rules('ask = ["sale.order:confirm"]\ndeny = ["sale.order:Lock"]', user=user)
    order = odoo.create_order(user_id=False)

    assert_all_need_approval(list_presses(agent, order, "action_confirm"))
    assert odoo.read_field(ORDER, order, "state") == "draft"
    odoo(ORDER, "action_confirm", [order])
    assert_all_forbidden(list_presses(agent, order, lock_method))


@LAST_ODOO
@pytest.mark.parametrize("label", ["Confirm", "Conferma"])
def test_label_rule_holds_in_every_language(odoo, start_with_rules, label):
    agent, order = start_with_rules(f'deny = ["sale.order:{label}"]'), odoo.create_order()

    for lang, translated_label in (("en_US", "Confirm"), ("it_IT", "Conferma")):
        presses = list_presses(agent, order, "action_confirm", context={"lang": lang})
        assert_all_forbidden([*presses, list_presses(agent, order, translated_label, context={"lang": lang})[0]])


@LAST_ODOO
def test_label_rule_holds_for_a_button_that_opens_a_wizard(odoo, start_with_rules):
    agent, order = start_with_rules('ask = ["sale.order:create invoice"]'), odoo.create_order()
    odoo(ORDER, "action_confirm", [order])
    wizard = PRIMARY_BUTTON | {"values": {"advance_payment_method": "percentage", "amount": 10}}

    with expect_error("needs_approval"):
        agent.odoo_call_method(model=ORDER, ids=[order], method="Create Invoice", wizard=wizard)
    assert not odoo.read_field(ORDER, order, "invoice_ids")


@LAST_ODOO
def test_label_rule_holds_for_a_wizards_button(odoo, start_with_rules):
    invoice = odoo.create_invoice()
    agent = start_with_rules('ask = ["account.payment.register:Create Payment"]')

    with expect_error("needs_approval"):
        agent.odoo_call_method(
            model="account.move", ids=[invoice], method="action_register_payment", wizard=PRIMARY_BUTTON
        )
    assert not odoo.read_payments(invoice)
