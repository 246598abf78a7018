"""An unknown method or change id fails the call before a person is asked, and in a dry run."""

from tests.support.approvals import expect_approval_request
from tests.support.scenarios import build_button_step, build_step
from tests.support.service import expect_error

ORDER = "sale.order"


def test_unknown_method_and_unknown_change(odoo, start_with_rules):
    agent, order = start_with_rules(f'ask = ["{ORDER}"]'), odoo.create_order(quantities=())
    confirm_step = build_button_step(ORDER, [order], "Confirm")

    for dry_run in (False, True):
        with expect_error("invalid_input", "has no method 'Konfirm'"):
            agent.odoo_call_method(model=ORDER, ids=[order], method="Konfirm", dry_run=dry_run)
        with expect_error("invalid_input", "steps[1]", "has no method 'Konfirm'"):
            agent.odoo_batch(steps=[confirm_step, build_button_step(ORDER, [order], "Konfirm")], dry_run=dry_run)
    with expect_error("not_found", "steps[1]", "no such change"):
        agent.odoo_batch(steps=[confirm_step, build_step("odoo_undo", change="0123456789ab")])

    subscribe_step = build_button_step(ORDER, [order], "message_subscribe", kwargs={"partner_ids": []})
    expect_approval_request(lambda: agent.odoo_batch(steps=[subscribe_step, confirm_step]))
    assert odoo.read_field(ORDER, order, "state") == "draft"
