"""An approval of a wizard can be redeemed, and the approval of a message applies only to its displayed recipients."""

from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.scenarios import build_button_step, build_step

CONTACT, INVOICE = "res.partner", "account.move"
PRIMARY_BUTTON = {"button": "primary"}


@pytest.fixture
def agent(start_with_rules):
    return start_with_rules('max_records = 2\nask = ["account.payment.register"]')


@LAST_ODOO
def test_grouped_payment_has_the_displayed_memo(odoo, agent):
    customer = odoo.create_partner()
    invoices = [odoo.create_invoice(partner_id=customer) for _ in range(2)]
    wizard = PRIMARY_BUTTON | {"values": {"group_payment": True}}
    error = expect_approval_request(
        lambda: agent.odoo_call_method(model=INVOICE, ids=invoices, method="action_register_payment", wizard=wizard)
    )
    approver = Approver(error["url"])

    approver.submit_decision("approve").raise_for_status()

    assert agent.odoo_job(job=error["job"])["status"] == "done"
    [payment] = odoo.read_payments(invoices[0])
    memo = odoo.read_field("account.payment", payment["id"], odoo.find_field_name("account.payment", "memo", "ref"))
    assert f"Memo {memo} " in approver.page_text
    assert "the limit is 2" not in approver.page_text  # The wizard's own record doesn't count.


@LAST_ODOO
def test_each_address_of_a_contact_is_counted(odoo, agent):
    post_message = partial(agent.odoo_post_message, model=CONTACT, id=odoo.create_partner(), body="News")
    recipient = odoo.create_partner(email="a@example.com, b@example.com;c@example.com")

    expect_approval_request(partial(post_message, to=[recipient]), "send 3 emails to")
    assert post_message(to=[odoo.create_partner(email='"a@example.com" <a@example.com>')])["id"]


@LAST_ODOO
def test_page_lists_external_followers_and_covers_no_others(odoo, agent):
    record, *contacts = [odoo.create_partner(email=f"customer{index}@example.com") for index in range(4)]
    odoo(CONTACT, "message_subscribe", [record], contacts[:1])
    steps = [
        build_step("odoo_create", model="res.partner.bank", values={"partner_id": record, "acc_number": f"N{record}"}),
        build_button_step(CONTACT, [record], "message_subscribe", kwargs={"partner_ids": contacts[1:]}),
        build_step("odoo_post_message", model=CONTACT, id=record, body="News", notify=True),
    ]
    request_approval = partial(expect_approval_request, lambda: agent.odoo_batch(steps=steps))
    approver = Approver(request_approval()["url"])
    assert f"customer1@example.com (#{contacts[0]})" in approver.page_text

    approver.submit_decision("approve").raise_for_status()

    second_page = Approver(request_approval("send 3 emails to")["url"]).page_text
    assert all(f"(#{contact})" in second_page for contact in contacts)
    assert not odoo.count_records("mail.notification", ["res_partner_id", "in", contacts])


@LAST_ODOO
def test_one_page_above_the_limit_shows_the_button_and_the_wizard_input(odoo, start_with_rules):
    agent, customer = start_with_rules("max_records = 1"), odoo.create_partner()
    invoices = [odoo.create_invoice(partner_id=customer) for _ in range(2)]
    wizard = PRIMARY_BUTTON | {"values": {"group_payment": True, "amount": 41}}
    call = partial(agent.odoo_call_method, model=INVOICE, ids=invoices, method="action_register_payment", wizard=wizard)

    run_with_approval(agent, call, "the limit is 1", "Amount 41.00")

    assert [payment["amount"] for payment in odoo.read_payments(invoices[0])] == [41]
