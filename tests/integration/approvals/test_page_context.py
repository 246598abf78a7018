"""An approval page names the record that gets a file, and says what has run before a wizard."""

from functools import partial

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.scenarios import PRIMARY_BUTTON


@LAST_ODOO
def test_page_names_the_attachment_target_and_the_opened_wizard(odoo, start_with_rules):
    agent = start_with_rules('ask = ["ir.attachment:create", "account.payment.register"]')
    name = make_unique_name()
    contact = odoo.create("res.partner", name=name)
    attach_file = partial(agent.odoo_attach_file, model="res.partner", id=contact, name="a.txt", text="Terms")
    assert run_with_approval(agent, attach_file, "Attached to", name)["id"]

    arguments = {"model": "account.move", "ids": [odoo.create_bill()], "method": "action_register_payment"}
    error = expect_approval_request(partial(agent.odoo_call_method, **arguments, wizard=PRIMARY_BUTTON))
    page_text = Approver(error["url"]).page_text
    assert "Amount 100.00" in page_text and "has already run" not in page_text
