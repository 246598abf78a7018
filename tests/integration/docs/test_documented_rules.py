"""Statements of docs/security.md and docs/changes.md that depend on Odoo's own behavior."""

import secrets
from functools import partial

from tests.conftest import FIRST_ODOO, LAST_ODOO
from tests.support.approvals import expect_approval_request
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

PRIMARY_BUTTON = {"button": "primary"}
MERGE_WIZARD = "base.partner.merge.automatic.wizard"


def needs_approval(agent, model, record_id, **values):
    return agent.odoo_write(model=model, ids=[record_id], values=values, dry_run=True)["needs_approval"]


@FIRST_ODOO
def test_company_contact_has_fields_that_need_no_approval(odoo, admin):
    tag = odoo.create("res.partner.category", name=make_unique_name())
    values = {"website": "https://example.com", "comment": "A", "category_id": [tag], "color": 3, "user_id": odoo.uid}

    assert not needs_approval(admin, "res.partner", 1, **values)
    assert needs_approval(admin, "res.partner", 1, **values, ref="A")


@LAST_ODOO
def test_only_an_exact_rule_lets_a_merge_change_a_user_contact(odoo, start_with_rules):
    def merge_contacts(agent, first_id):
        ids = [first_id, odoo.create_partner()]
        wizard = odoo.create(MERGE_WIZARD, partner_ids=[[6, 0, ids]], dst_partner_id=first_id, state="selection")
        agent.execute_kw(MERGE_WIZARD, "action_merge", [wizard])
        assert odoo.count_records("res.partner", ["id", "in", ids]) == 1

    def merge_leads(agent, contact_id):
        leads = [{"name": "A", "partner_id": contact_id}, {"name": "B", "email_from": "other@example.com"}]
        ids = odoo("crm.lead", "create", leads)
        agent.execute_kw("crm.lead", "merge_opportunity", ids)
        assert odoo.count_records("crm.lead", ["id", "in", ids]) == 1

    user = odoo.create("res.users", name="Ann", login=make_unique_name())
    user_contact = odoo.read_field("res.users", user, "partner_id")[0]
    wildcard_agent = start_with_rules('open = ["base.partner.merge.*", "crm.*:merge_opportunity"]')
    exact_agent = start_with_rules(f'open = ["{MERGE_WIZARD}", "crm.lead:merge_opportunity"]')
    for merge_records in (merge_contacts, merge_leads):
        merge_records(wildcard_agent, odoo.create_partner())
        with expect_error("forbidden", "user's contact"):
            merge_records(wildcard_agent, user_contact)
        merge_records(exact_agent, user_contact)


@FIRST_ODOO
def test_rule_covers_the_named_model_and_not_what_odoo_then_does(odoo, start_with_rules):
    order, invoice = odoo.create_order(), odoo.create_invoice()
    [line] = odoo.read_field("sale.order", order, "order_line")
    wildcard_agent = start_with_rules('ask = ["sale.order*", "account.payment*"]')
    agent = start_with_rules('ask = ["sale.order:write", "account.payment"]\ndeny = ["stock.picking:create"]')
    payment = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    line_write = {"model": "sale.order.line", "ids": [line], "values": {"name": "Work"}}

    expect_approval_request(partial(wildcard_agent.odoo_write, **line_write))
    expect_approval_request(partial(wildcard_agent.odoo_call_method, **payment, wizard=PRIMARY_BUTTON))
    agent.odoo_write(**line_write)
    agent.odoo_call_method(**payment, wizard=PRIMARY_BUTTON | {"values": {"amount": 10}})
    agent.execute_kw("sale.order", "action_confirm", [order])
    assert odoo.read_payments(invoice) and odoo.read_field("sale.order", order, "picking_ids")


@FIRST_ODOO
def test_lines_of_a_deleted_document_do_not_count(odoo, start_with_rules):
    agent = start_with_rules("max_records = 2")
    orders = [odoo.create_order((1, 2)), odoo.create_order((1,))]

    for order in orders:
        agent.odoo_unlink(model="sale.order", ids=[order])

    assert odoo.count_records("sale.order", ["id", "in", orders]) == 0


@LAST_ODOO
def test_activity_stock_count_and_meeting_series_cannot_be_undone(odoo, admin):
    product = odoo.create_product(**odoo.select_by_version(18, {"is_storable": True}, {"type": "product"}))
    location = odoo.resolve_xml_id("stock.stock_location_stock")
    meeting = odoo.create("calendar.event", name="Review", start="2031-01-06 10:00:00", stop="2031-01-06 11:00:00")
    count = {"product_id": product, "location_id": location, "inventory_quantity": 5}
    series = {"recurrency": True, "rrule_type": "daily", "end_type": "count", "count": 2}
    results = {
        "irreversible": admin.odoo_schedule_activity(model="res.partner", id=odoo.create_partner(), summary="Call"),
        "stock count": admin.odoo_create(model="stock.quant", values=count),
        "series of meetings": admin.odoo_execute_kw(model="calendar.event", method="write", args=[[meeting], series]),
    }

    for reason, result in results.items():
        with expect_error("rejected", "can't be undone", reason):
            admin.odoo_undo(change=result["change"])


@LAST_ODOO
def test_undo_gives_a_restored_line_a_new_id(odoo, admin):
    order = odoo.create_order()
    [line] = odoo.read_field("sale.order", order, "order_line")
    result = admin.odoo_write(model="sale.order", ids=[order], values={"order_line": [[2, line]]})

    admin.odoo_undo(change=result["change"])

    [restored_line] = odoo.read_field("sale.order", order, "order_line")
    assert restored_line != line


@LAST_ODOO
def test_undo_adds_to_the_message_history(odoo, admin):
    contact = odoo.create_partner(email="old@example.com")
    result = admin.odoo_write(model="res.partner", ids=[contact], values={"email": "new@example.com"})
    messages = set(odoo.read_field("res.partner", contact, "message_ids"))

    admin.odoo_undo(change=result["change"])

    assert messages < set(odoo.read_field("res.partner", contact, "message_ids"))


@FIRST_ODOO
def test_import_follows_no_url_in_a_cell(odoo, admin):
    name, image_url = make_unique_name(), f"{odoo.url}/web/static/img/logo.png"

    with expect_error("invalid_input", "base64"):
        admin.import_rows("res.partner", [{"name": name, "image_1920": image_url}])


@FIRST_ODOO  # The oldest version is the one that accepts the password.
def test_password_in_key_format_is_accepted_before_odoo_19_if_the_user_has_a_key(
    odoo, start_custom_service, connect_agent
):
    password = secrets.token_hex(20)
    user, login = odoo.create_user(password)
    odoo.run_sql(f"insert into res_users_apikeys (name, user_id) values ('Key', {user})")
    url = start_custom_service(odoo_url=odoo.url, odoo_db=odoo.database, mcp_accept_odoo_keys=True).url

    response = connect_agent(url, f"{login}:{password}").http.post("/files", content=b"x")

    assert response.status_code == odoo.select_by_version(19, 401, 200)
