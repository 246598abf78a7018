"""Deleted lines, and emails to people outside the company, add up over the last hour."""

from datetime import date, timedelta
from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request
from tests.support.odoo import make_unique_name
from tests.support.scenarios import build_button_step, build_step

SEND = {"button": "primary"}


@pytest.fixture
def agent(start_with_rules):
    return start_with_rules("max_records = 4")


@pytest.fixture
def create_customers(odoo):
    """A function that creates `count` contacts with an email address, and returns their ids."""
    return lambda count: [odoo.create_partner(email=f"customer{index}@example.com") for index in range(count)]


@pytest.fixture
def assert_email_total(agent, create_customers):
    """A function that asserts the caller's total, which the approval request for a message to five contacts reports."""
    contacts = create_customers(5)

    def assert_email_total(expected_total):
        body = make_unique_name()
        call = partial(agent.odoo_post_message, model="res.partner", id=contacts[0], body=body, to=contacts)
        expect_approval_request(call, "send 5 emails to people outside", f"({expected_total} already counted")

    return assert_email_total


def count_emails(odoo, contacts):
    return odoo.count_records("mail.notification", ["res_partner_id", "in", contacts])


def test_messages_and_send_wizards_add_up(odoo, agent, create_customers, assert_email_total):
    customer, follower, recipient = contacts = create_customers(3)
    colleague = odoo.search_ids("res.partner", ["user_ids.login", "=", "sales"])[0]
    order, invoice = odoo.create_order(partner_id=customer), odoo.create_invoice(partner_id=customer)
    record = odoo.create_partner()
    odoo("res.partner", "message_subscribe", [record], [follower, colleague])
    post_message = partial(agent.odoo_post_message, model="res.partner", id=record)
    send_quotation = partial(agent.odoo_call_method, model="sale.order", ids=[order], method="action_quotation_send")

    post_message(body="To the follower and the recipient", notify=True, to=[recipient])
    send_quotation(wizard=SEND)
    agent.odoo_call_method(model="account.move", ids=[invoice], method="action_invoice_sent", wizard=SEND)
    assert count_emails(odoo, contacts) == 4
    assert_email_total(4)

    post_message(body="A note", to=[colleague])
    expect_approval_request(partial(post_message, body="To the follower", notify=True), "send 1 email to")
    expect_approval_request(partial(send_quotation, wizard=SEND), "send 1 email to")
    assert count_emails(odoo, contacts) == 4


@LAST_ODOO
def test_composer_without_recipients_counts_the_followers(odoo, agent, create_customers):
    record, followers = odoo.create_partner(), create_customers(5)
    odoo("res.partner", "message_subscribe", [record], followers)
    target = odoo.select_by_version(17, {"res_ids": str([record])}, {"res_id": record})
    composer = odoo.create("mail.compose.message", model="res.partner", subject="News", body="News", **target)

    call = partial(agent.execute_kw, "mail.compose.message", "action_send_mail", [composer])
    expect_approval_request(call, "send 5 emails to")


def test_mass_mail_is_predicted(agent, create_customers, assert_email_total):
    wizard = SEND | {"values": {"subject": "Offer", "body": "Offer"}}

    def send_mass_mail(contacts):
        agent.odoo_call_method(model="res.partner", ids=contacts, method="Send email", wizard=wizard)

    send_mass_mail(create_customers(3))
    assert_email_total(3)
    expect_approval_request(partial(send_mass_mail, create_customers(2)), "send 2 emails to")


@LAST_ODOO
def test_invitations_and_stage_templates_are_predicted(odoo, agent, create_customers, assert_email_total):
    contacts = create_customers(3)

    def create_meeting(days):
        day = date.today() + timedelta(days)
        values = {"name": "Review", "start": f"{day}T09:00:00Z", "stop": f"{day}T10:00:00Z", "partner_ids": contacts}
        return agent.odoo_create(model="calendar.event", values=values)

    create_meeting(-7)
    meeting_ids = create_meeting(7)["ids"]
    assert_email_total(3)
    expect_approval_request(partial(create_meeting, 8), "send 3 emails to")
    expect_approval_request(partial(agent.execute_kw, "calendar.event", "copy", meeting_ids), "send 3 emails to")

    project = odoo.create("project.project", name=make_unique_name())
    template = odoo.search_ids("mail.template", ["model", "=", "project.task"])[0]
    create_stage = partial(odoo.create, "project.task.type", name="Stage", project_ids=[[4, project]])
    stages = [create_stage(), create_stage(), create_stage(mail_template_id=template)]
    task_values = {"name": "Task", "project_id": project, "stage_id": stages[0]}
    tasks = [odoo.create("project.task", **task_values, partner_id=contact) for contact in contacts]
    move_tasks = partial(agent.odoo_write, model="project.task", ids=tasks)
    move_tasks(values={"stage_id": stages[1]})
    expect_approval_request(partial(move_tasks, values={"stage_id": stages[2]}), "send 3 emails to")


def test_button_that_sends_is_counted_afterwards(odoo, agent, create_customers, assert_email_total):
    contacts, order = create_customers(6), odoo.create_order()
    subtype = odoo.resolve_xml_id("sale.mt_order_confirmed")
    odoo("sale.order", "message_subscribe", [order], contacts, subtype_ids=[subtype])

    agent.odoo_call_method(model="sale.order", ids=[order], method="action_confirm")

    assert count_emails(odoo, contacts) == 6
    assert_email_total(6)


@LAST_ODOO
def test_approval_of_a_batch_covers_the_emails_that_its_arguments_address(odoo, start_with_rules, create_customers):
    agent = start_with_rules('max_records = 1\nask = ["res.partner:create"]')
    recipients, followers, record = create_customers(2), create_customers(2), odoo.create_partner()
    odoo("res.partner", "message_subscribe", [record], followers)
    new_contact = {"name": make_unique_name(), "email": "first@example.com, second@example.com"}
    wizard = SEND | {"values": {"subject": "Offer", "body": "Offer", "partner_ids": recipients}}
    steps = [
        build_step("odoo_create", "new", model="res.partner", values=new_contact),
        build_button_step("res.partner", "$new", "Send email", wizard=wizard),
        build_step("odoo_post_message", model="res.partner", id="$new", body="Hello", to=recipients),
        build_step("odoo_post_message", model="res.partner", id=record, body="Hello", to="$new", notify=True),
    ]
    send_batch = partial(agent.odoo_batch, steps=steps)

    Approver(expect_approval_request(send_batch)["url"]).submit_decision("approve")

    # The page didn't name the followers.
    error = expect_approval_request(send_batch, "Step 4 asks again", "(0 already counted")
    assert [len(step["mail"]) for step in error["steps"][1:]] == [1, 1]
    assert count_emails(odoo, followers) == 0


@LAST_ODOO
def test_lines_deleted_by_commands_add_up(odoo, agent):
    first_order, second_order = odoo.create_order((1, 2, 3)), odoo.create_order((1, 2))
    commands = [[2, line] for line in odoo.read_field("sale.order", first_order, "order_line")]
    agent.odoo_write(model="sale.order", ids=[first_order], values={"order_line": commands})

    call = partial(agent.execute_kw, "sale.order", "write", [second_order], {"order_line": [[5]]})
    expect_approval_request(call, "delete 2 records", "3 already counted")
