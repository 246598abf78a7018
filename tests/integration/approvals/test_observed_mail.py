"""The mail that any change causes is reported, counts towards the hourly total, and is predicted from then on."""

from datetime import date, timedelta
from functools import partial

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.service import wait_until


@pytest.fixture
def create_customers(odoo):
    """A function that creates `count` contacts with an email address, and returns their ids."""
    return lambda count: [odoo.create_partner(email=f"customer{index}@example.com") for index in range(count)]


@pytest.fixture
def salesperson_id(odoo):
    return odoo.search_ids("res.users", ["login", "=", "sales"])[0]


@pytest.fixture
def stage_ids(odoo):
    return odoo.search_ids("crm.stage", ["is_won", "=", False])


@pytest.fixture
def create_followed_lead(odoo, salesperson_id, stage_ids):
    """A function that creates a lead whose followers `contact_ids` are notified of each change of stage."""

    def create_followed_lead(contact_ids):
        values = {"name": make_unique_name(), "user_id": salesperson_id, "stage_id": stage_ids[0]}
        lead, subtype = odoo.create("crm.lead", **values), odoo.resolve_xml_id("crm.mt_lead_stage")
        odoo("crm.lead", "message_subscribe", [lead], contact_ids, subtype_ids=[subtype])
        return lead

    return create_followed_lead


@pytest.fixture
def create_lead_action(odoo):
    """A function that adds a menu action with the Python `code` to leads, and returns its label."""
    [model_id], action_ids = odoo.search_ids("ir.model", ["model", "=", "crm.lead"]), []

    def create_lead_action(code):
        values = {"name": make_unique_name(), "model_id": model_id, "binding_model_id": model_id, "state": "code"}
        groups = {odoo.find_field_name("ir.actions.server", "group_ids", "groups_id"): [[4, user_group]]}
        action_ids.append(odoo.create("ir.actions.server", **values, **groups, code=code))
        return values["name"]

    user_group = odoo.resolve_xml_id("base.group_user")
    yield create_lead_action
    odoo("ir.actions.server", "unlink", action_ids)


def count_emails(odoo, contact_ids):
    return odoo.count_records("mail.notification", ["res_partner_id", "in", contact_ids])


def get_recipient_emails(result):
    return sorted(recipient.get("email", "") for mail in result["mail"] for recipient in mail["to"])


def test_write_that_notifies_followers_is_counted_and_predicted(
    odoo, start_with_rules, create_followed_lead, stage_ids
):
    agent = start_with_rules("max_records = 4", **odoo.get_account_settings("sales"))
    follower = odoo.create_partner(email="first@example.com, second@example.com")
    leads = [create_followed_lead([follower]) for _ in range(3)]
    write_lead = partial(agent.odoo_write, model="crm.lead", values={"stage_id": stage_ids[1]})

    assert get_recipient_emails(write_lead(ids=leads[:1])) == ["first@example.com, second@example.com"]
    expect_approval_request(partial(write_lead, ids=leads[1:]), "may send 4 emails", "(2 already counted")
    write_lead(ids=leads[1:2])
    assert write_lead(ids=leads[2:], dry_run=True)["needs_approval"]
    expect_approval_request(partial(write_lead, ids=leads[2:]), "may send 2 emails", "(4 already counted")
    assert count_emails(odoo, [follower]) == 2

    assert "mail" not in write_lead(ids=leads, values={"name": "Renamed"})
    agent.odoo_call_method(model="sale.order", ids=[odoo.create_order(user_id=False)], method="action_confirm")


@LAST_ODOO
def test_estimate_is_released_if_nothing_is_sent(odoo, start_with_rules, create_customers):
    agent, contacts = start_with_rules("max_records = 4"), create_customers(2)
    orders = [odoo.create_order() for _ in range(5)]
    subtype = odoo.resolve_xml_id("sale.mt_order_confirmed")
    for order in (orders[0], orders[3]):
        odoo("sale.order", "message_subscribe", [order], contacts, subtype_ids=[subtype])
    confirm_orders = partial(agent.odoo_call_method, model="sale.order", method="action_confirm")

    for order in orders[:4]:
        confirm_orders(ids=[order])

    assert count_emails(odoo, contacts) == 4
    expect_approval_request(partial(confirm_orders, ids=orders[4:]), "may send 1 email", "(4 already counted")


@LAST_ODOO
def test_import_stops_at_the_total(odoo, start_with_rules, create_followed_lead, create_customers, monkeypatch):
    monkeypatch.setattr("app.data_io.importing.committing.ROWS_PER_TRANSACTION", 1)
    agent, contacts = start_with_rules("max_records = 4"), create_customers(2)
    stage = odoo.search_ids("crm.stage", ["is_won", "=", False])[1]
    data = "id,stage_id/.id\n" + "".join(f"{create_followed_lead(contacts)},{stage}\n" for _ in range(4))
    import_leads = partial(agent.data_import, model="crm.lead", format="csv", data=data, key=["id"])

    expect_approval_request(import_leads, "may send 4 emails", "(4 already counted")
    assert count_emails(odoo, contacts) == 4

    result = run_with_approval(agent, import_leads)
    assert (result["updated"], len(result["mail"]), count_emails(odoo, contacts)) == (4, 2, 8)


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_template_email_about_another_record_is_counted(
    odoo, start_with_rules, create_followed_lead, create_lead_action, user
):
    contact, lead = odoo.create_partner(), create_followed_lead([])
    [model_id] = odoo.search_ids("ir.model", ["model", "=", "res.partner"])
    internal_address = odoo.read_field("res.users", odoo.resolve_xml_id("base.user_admin"), "email")
    addresses = sorted(["outside@example.com", internal_address])
    recipients = {"email_to": ", ".join(addresses), "use_default_to": False}
    template = odoo.create(
        "mail.template", name="News", model_id=model_id, subject="News", body_html="Hi", **recipients
    )
    label = create_lead_action(f"env['mail.template'].browse({template}).send_mail({contact})")
    agent = start_with_rules("max_records = 1", **odoo.get_account_settings(user))
    run_action = partial(agent.odoo_call_method, model="crm.lead", ids=[lead], method=label)

    result = run_action()

    expected = ("queued", addresses) if user == "admin" else ("unknown", [""])
    assert (result["mail"][0]["status"], get_recipient_emails(result)) == expected
    expect_approval_request(run_action, "may send 1 email", "(1 already counted")
    assert odoo.count_records("mail.mail", ["model", "=", "res.partner"], ["res_id", "=", contact]) == 1


@LAST_ODOO
def test_mail_about_a_denied_model_has_only_its_status(
    odoo, start_with_rules, create_followed_lead, create_lead_action, create_customers
):
    post = f"message_post(body='Hi', subject='Secret', partner_ids={create_customers(1)})"
    label = create_lead_action(f"env['sale.order'].browse({odoo.create_order()}).{post}")
    agent = start_with_rules('deny = ["sale.order"]')

    [mail] = agent.odoo_call_method(model="crm.lead", ids=[create_followed_lead([])], method=label)["mail"]

    assert mail.keys() == {"status"}


def test_create_and_write_report_their_mail(odoo, admin, create_customers, salesperson_id):
    day = date.today() + timedelta(7)
    values = {"name": "Review", "start": f"{day}T09:00:00Z", "stop": f"{day}T10:00:00Z"}
    result = admin.odoo_create(model="calendar.event", values=values | {"partner_ids": create_customers(2)})
    assert get_recipient_emails(result) == ["customer0@example.com", "customer1@example.com"]

    result = admin.odoo_write(model="sale.order", ids=[odoo.create_order()], values={"user_id": salesperson_id})
    [mail] = result["mail"]
    assert [recipient["name"] for recipient in mail["to"]] == [odoo.read_field("res.users", salesperson_id, "name")]


@LAST_ODOO
def test_many_messages_are_truncated(admin, create_followed_lead, create_customers, stage_ids, monkeypatch):
    monkeypatch.setattr("app.operations.mail.MAX_REPORTED_MESSAGES", 2)
    monkeypatch.setattr("app.operations.mail.MAX_REPORTED_RECIPIENTS", 1)
    contacts = create_customers(2)
    leads = [create_followed_lead(contacts) for _ in range(3)]

    result = admin.odoo_write(model="crm.lead", ids=leads, values={"stage_id": stage_ids[1]})

    assert [len(mail["to"]) for mail in result["mail"]] == [1, 1]
    assert "Messages: 3, recipients: 6" in result["note"]


@LAST_ODOO
def test_concurrent_call_does_not_report_the_mail_of_another(
    odoo, start_service, proxy, thread_pool, create_followed_lead, create_customers, stage_ids
):
    agent, lead = start_service(odoo_url=proxy.url), create_followed_lead(create_customers(1))
    proxy.inject_fault("write", "hang")
    rename = thread_pool.submit(agent.odoo_write, model="res.partner", ids=create_customers(1), values={"name": "New"})
    wait_until(lambda: proxy.count_requests("write"))

    assert "mail" in agent.odoo_write(model="crm.lead", ids=[lead], values={"stage_id": stage_ids[1]})
    proxy.release_event.set()
    assert "mail" not in rename.result()


@LAST_ODOO
def test_messages_are_read_only_for_a_model_that_can_cause_mail(odoo, start_service, proxy, monkeypatch):
    agent = start_service(odoo_url=proxy.url)

    def count_message_requests(model):
        record_id = odoo.create(model, name=make_unique_name())
        for name in (make_unique_name(), make_unique_name()):  # The first write fills the metadata cache.
            proxy.requests.clear()
            agent.odoo_write(model=model, ids=[record_id], values={"name": name})
        return sum(b'"mail.message"' in request.body or "mail.message" in request.path for request in proxy.requests)

    assert (count_message_requests("res.partner.category"), count_message_requests("crm.lead")) == (0, 2)
    # Installing the automation module is slow, so the value that scheduled actions add to `usage` stands in for it.
    monkeypatch.setattr("app.approvals.mail_observer.AUTOMATION_USAGE", "ir_cron")
    assert count_message_requests("res.partner.category") == 2


def test_salesperson_can_save_a_model_without_a_chatter(odoo, sales):
    [source_id] = sales.odoo_create(model="utm.source", values={"name": make_unique_name()})["ids"]
    assert odoo.count_records("utm.source", ["id", "=", source_id]) == 1
