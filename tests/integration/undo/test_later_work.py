"""Undo deletes a new record only with evidence that nobody has used or changed it, and respects a document's state."""

import pytest

from app.undo import recorder as undo_recorder
from tests.conftest import LAST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

STATEMENT_LINE = "account.bank.statement.line"


@pytest.fixture
def sales_with_service_account(odoo, start_service, connect_agent):
    """The MCP client of a salesperson who sends their own API key to a service whose account is an administrator."""
    api_key = odoo.get_account_settings("sales", "key")["odoo_api_key"]
    return connect_agent(start_service(mcp_accept_odoo_keys=True).url, f"sales:{api_key}")


@pytest.fixture
def grant_deletion(odoo):
    """Let every internal user delete contacts, leads and orders, so that only the undo's checks prevent a deletion."""
    rights = {"name": "Delete", "group_id": odoo.resolve_xml_id("sales_team.group_sale_salesman"), "perm_unlink": True}
    model_ids = odoo.search_ids("ir.model", ["model", "in", ["res.partner", "crm.lead", "sale.order"]])
    ids = [odoo.create("ir.model.access", model_id=model_id, **rights) for model_id in model_ids]
    yield
    odoo("ir.model.access", "unlink", ids)


def create_record(agent, model, **values):
    result = agent.odoo_create(model=model, values={"name": make_unique_name(), **values})
    return result, result["ids"][0]


def find_other_company(odoo):
    return odoo.search_ids("res.company", ["id", "!=", odoo.read_field("res.users", odoo.uid, "company_id")[0]])[0]


def remove_write_evidence(odoo, model, record_id):
    """Make the record's last write indistinguishable from its create, as if both were in the same second."""
    odoo.run_sql(f"update {model.replace('.', '_')} set write_date = create_date where id = {record_id}")


def postdate_record(odoo, model, record_id):
    """Move the record's last write out of the second in which the change ran."""
    odoo.run_sql(f"update {model.replace('.', '_')} set write_date = write_date + '1 s' where id = {record_id}")


def test_use_by_a_hidden_record_prevents_the_undo(odoo, sales, grant_deletion, assert_undo_rejected):
    contact_result, contact = create_record(sales, "res.partner")
    lead_result, lead = create_record(sales, "crm.lead", type="opportunity")
    odoo.create("crm.lead", name="Hidden", type="opportunity", partner_id=contact, user_id=odoo.uid)
    odoo.create_order(opportunity_id=lead, user_id=odoo.uid)

    for result, key in ((contact_result, ("res.partner", contact)), (lead_result, ("crm.lead", lead))):
        conflicts = assert_undo_rejected(sales, result, "is used by a record that this user can't see")
        assert [(conflict["model"], conflict["id"]) for conflict in conflicts] == [key]


def test_undo_without_evidence_says_how_to_go_on(odoo, sales, grant_deletion, assert_undo_rejected):
    result, contact = create_record(sales, "res.partner")
    odoo.create("stock.scrap", product_id=odoo.create_product(), product_uom_id=1, owner_id=contact)
    assert_undo_rejected(sales, result, "may be used by", "Archive it", "odoo_unlink")


def test_ordinary_user_undoes_everyday_creates(odoo, sales, grant_deletion):
    line = {"product_id": odoo.create_product()}
    order_result, order = create_record(sales, "sale.order", partner_id=odoo.create_partner(), order_line=[line])
    lead_result, lead = create_record(sales, "crm.lead")
    meeting_result, meeting = create_record(
        sales, "calendar.event", start="2031-01-01T10:00Z", stop="2031-01-01T11:00Z"
    )
    results = [
        sales.odoo_write(model="sale.order", ids=[order], values={"order_line": [line]}),
        sales.odoo_attach_file(model="crm.lead", id=lead, name="a.txt", text="x"),
    ]
    for result in results:
        sales.odoo_undo(change=result["change"])

    creations = [("sale.order", order, order_result), ("calendar.event", meeting, meeting_result)]
    if odoo.version > 14:  # A lead of Odoo 14 has no inverse field for meetings, so any hidden meeting blocks its undo.
        creations.append(("crm.lead", lead, lead_result))
    for model, record_id, result in creations:
        sales.odoo_undo(change=result["change"])
        assert odoo.count_records(model, ["id", "=", record_id]) == 0


def test_service_account_checks_for_the_caller(odoo, sales_with_service_account, grant_deletion, assert_undo_rejected):
    agent = sales_with_service_account
    (unused_result, unused), (used_result, used) = (create_record(agent, "res.partner") for _ in range(2))
    odoo.create("crm.lead", name="Hidden", type="opportunity", partner_id=used, user_id=odoo.uid)

    assert assert_undo_rejected(agent, used_result) == [
        {"model": "res.partner", "id": used, "message": "It is used by a record that this user can't see."}
    ]
    agent.odoo_undo(change=unused_result["change"])
    assert odoo.count_records("res.partner", ["id", "=", unused]) == 0


def test_record_rule_that_hides_rows_from_the_administrator_prevents_the_undo(odoo, admin, assert_undo_rejected):
    result, tag = create_record(admin, "crm.tag")
    lead = odoo.create("crm.lead", name="Hidden", tag_ids=[[4, tag]])
    model_id = odoo.search_ids("ir.model", ["model", "=", "crm.lead"])[0]
    rule = odoo.create("ir.rule", name="Hide", model_id=model_id, domain_force=f"[('id', '!=', {lead})]")
    try:
        assert_undo_rejected(admin, result, "may be used by records of crm.lead")
    finally:
        odoo("ir.rule", "unlink", [rule])


def test_hidden_link_beside_a_visible_link_prevents_the_undo(odoo, admin, assert_undo_rejected, exit_stack):
    visible, hidden = odoo.create_partner(), odoo.create_partner()
    result, tag = create_record(admin, "res.partner.category", partner_ids=[visible])
    odoo("res.partner", "write", [hidden], {"category_id": [[4, tag]]})
    [model_id] = odoo.search_ids("ir.model", ["model", "=", "res.partner"])
    rule = odoo.create("ir.rule", name="Hide", model_id=model_id, domain_force=f"[('id', '!=', {hidden})]")
    exit_stack.callback(odoo, "ir.rule", "unlink", [rule])
    assert_undo_rejected(admin, result, "may be used by records of res.partner")


def test_use_as_a_value_in_another_company_prevents_the_undo(odoo, admin, assert_undo_rejected):
    result, term = create_record(admin, "account.payment.term")
    contact, context = odoo.create_partner(), {"allowed_company_ids": [find_other_company(odoo)]}
    odoo("res.partner", "write", [contact], {"property_payment_term_id": term}, context=context)

    assert [(item["model"], item["id"]) for item in assert_undo_rejected(admin, result)] == [("res.partner", contact)]


@pytest.mark.parametrize("model", ["product.template", "product.product"])
def test_value_in_another_company_or_language_prevents_the_undo(odoo, admin, assert_undo_rejected, model):
    later_writes = {
        "another company": ({"standard_price": 7}, {"allowed_company_ids": [find_other_company(odoo)]}),
        "it_IT": ({"name": "Sedia"}, {"lang": "it_IT"}),
    }
    for cause, (values, context) in later_writes.items():
        result, record_id = create_record(admin, model)
        variant = (
            record_id if model == "product.product" else odoo.read_field(model, record_id, "product_variant_id")[0]
        )
        odoo(model, "write", [record_id], values, context=context)
        remove_write_evidence(odoo, "product.product", variant)
        assert_undo_rejected(admin, result, cause)


def test_edit_of_a_field_outside_the_snapshot_prevents_the_undo(odoo, admin, colleague, assert_undo_rejected):
    image = odoo.read_field("res.partner", 1, "image_128")
    result, contact = create_record(admin, "res.partner")
    odoo("res.partner", "write", [contact], {"image_1920": image})
    assert_undo_rejected(admin, result, "image_1920")

    result, lead = create_record(admin, "crm.lead", user_id=colleague.uid)
    colleague("crm.lead", "write", [lead], {"message_bounce": 1})
    remove_write_evidence(odoo, "crm.lead", lead)
    assert_undo_rejected(admin, result, "changed since")


def test_values_that_the_change_wrote_or_odoo_copied_do_not_prevent_the_undo(odoo, admin):
    company, term = (
        odoo.create_partner(is_company=True),
        odoo.create("account.payment.term", name="x", company_id=False),
    )
    context = {"allowed_company_ids": [find_other_company(odoo)]}
    odoo("res.partner", "write", [company], {"property_payment_term_id": term}, context=context)
    child_result, _ = create_record(admin, "res.partner", parent_id=company)
    assert admin.odoo_undo(change=child_result["change"]) == {"deleted": {"res.partner": 1}}

    result, tag = create_record(admin, "res.partner.category")
    update = admin.odoo_write(model="res.partner.category", ids=[tag], values={"name": "x"}, context={"lang": "it_IT"})
    admin.odoo_undo(change=update["change"])
    assert admin.odoo_undo(change=result["change"]) == {"deleted": {"res.partner.category": 1}}


def test_edit_of_a_bulk_created_record_in_the_same_second_prevents_the_undo(
    odoo, admin, monkeypatch, assert_undo_rejected
):
    monkeypatch.setattr(undo_recorder, "BULK_CREATE_THRESHOLD", 3)
    result = admin.import_rows("res.partner", [{"name": make_unique_name()}] * 3)
    edited_id = result["ids"][1]
    odoo.run_sql(f"update res_partner set city = 'Rome', write_date = write_date + '1 us' where id = {edited_id}")

    assert [conflict["id"] for conflict in assert_undo_rejected(admin, result, "changed since")] == [edited_id]


def test_link_to_a_bulk_created_record_prevents_the_undo(odoo, admin, monkeypatch, assert_undo_rejected):
    monkeypatch.setattr(undo_recorder, "BULK_CREATE_THRESHOLD", 3)
    contact = odoo.create_partner()
    result = admin.import_rows("res.partner.category", [{"name": make_unique_name()} for _ in range(3)])
    odoo("res.partner", "write", [contact], {"category_id": [[4, result["ids"][0]]]})
    postdate_record(odoo, "res.partner", contact)
    assert [conflict["id"] for conflict in assert_undo_rejected(admin, result)] == [contact]

    tagged_result = admin.import_rows("res.partner", [{"name": "Tagged", "category_id": result["ids"][:1]}] * 3)
    assert admin.odoo_undo(change=tagged_result["change"]) == {"deleted": {"res.partner": 3}}


def test_use_without_a_foreign_key_prevents_the_undo(odoo, admin, exit_stack):
    result, contact = create_record(admin, "res.partner")
    lead = odoo.create("crm.lead", name="Followed")
    odoo("crm.lead", "message_subscribe", [lead], partner_ids=[contact])
    [field] = odoo.search_ids("ir.model.fields", ["model", "=", "crm.lead"], ["name", "=", "partner_id"])
    default = odoo.create("ir.default", field_id=field, json_value=str(contact), condition="name=unused")
    exit_stack.callback(odoo, "ir.default", "unlink", [default])
    postdate_record(odoo, "ir.default", default)
    postdate_record(odoo, "sandbox.rental", odoo.create("sandbox.rental", name="x", subject=f"res.partner,{contact}"))
    expected_models = {"mail.followers", "ir.default", "sandbox.rental"}
    if odoo.version >= 16:
        [model_id] = odoo.search_ids("ir.model", ["model", "=", "res.partner"])
        meeting = odoo.create("calendar.event", name="Visit", res_model_id=model_id, res_id=contact)
        postdate_record(odoo, "calendar.event", meeting)
        odoo("mail.activity", "unlink", odoo.read_field("res.partner", contact, "activity_ids"))
        expected_models.add("calendar.event")

    with expect_error("rejected", "Nothing was undone") as error:
        admin.odoo_undo(change=result["change"])
    assert {conflict["model"] for conflict in error["conflicts"]} == expected_models


def test_use_in_a_property_prevents_the_undo(odoo, admin, assert_undo_rejected, exit_stack):
    if odoo.version < 16:
        pytest.skip("Properties require Odoo 16.")
    result, tag = create_record(admin, "crm.tag")
    definition = {"name": "tags", "string": "Tags", "type": "many2many", "comodel": "crm.tag"}
    team = odoo.create("crm.team", name=make_unique_name(), lead_properties_definition=[definition])
    exit_stack.callback(odoo, "crm.team", "write", [team], {"lead_properties_definition": [], "active": False})
    lead = odoo.create("crm.lead", name="Tagged", team_id=team)
    odoo("crm.lead", "write", [lead], {"lead_properties": [definition | {"value": [1, tag]}]})
    # Odoo 16 can't search a property.
    assert_undo_rejected(
        admin, result, odoo.select_by_version(17, f"crm.lead {lead}", "may be used by records of crm.lead")
    )


@LAST_ODOO
def test_many2many_with_another_table_is_not_an_inverse(odoo, admin, assert_undo_rejected):
    result, tax = create_record(admin, "account.tax")
    group = odoo.create("account.tax", name=make_unique_name(), amount_type="group", children_tax_ids=[[4, tax]])
    postdate_record(odoo, "account.tax", group)
    assert [conflict["id"] for conflict in assert_undo_rejected(admin, result)] == [group]


def test_new_follower_prevents_the_undo_unless_the_caller_assigned_them(odoo, admin, colleague):
    result, lead = create_record(admin, "crm.lead")
    assignment = admin.odoo_write(model="crm.lead", ids=[lead], values={"user_id": colleague.uid})
    admin.odoo_undo(change=assignment["change"])
    assert admin.odoo_undo(change=result["change"], dry_run=True)["deleted"] == {"crm.lead": 1}

    odoo("crm.lead", "message_subscribe", [lead], partner_ids=[odoo.create_partner()])
    with expect_error("rejected", "A follower has been added"):
        admin.odoo_undo(change=result["change"])


def test_undo_is_rejected_after_the_document_has_moved_to_another_state(odoo, admin, assert_undo_rejected):
    order = odoo.create_order([2, 2])
    first_line, second_line = odoo.read_field("sale.order", order, "order_line")
    product = odoo.read_field("sale.order.line", first_line, "product_id")[0]
    odoo("product.product", "write", [product], {"invoice_policy": "order"})
    results = [
        admin.odoo_write(model="sale.order.line", ids=[first_line], values={"product_uom_qty": 5}),
        admin.odoo_write(
            model="sale.order", ids=[order], values={"order_line": [{"id": second_line, "price_unit": 9}]}
        ),
    ]
    odoo("sale.order", "action_confirm", [order])
    for result in results:
        [conflict, *_] = assert_undo_rejected(admin, result)
        assert (conflict["id"], conflict["expected"], conflict["found"]) == (order, "draft", "sale")

    increase = {"model": "sale.order.line", "ids": [first_line], "values": {"product_uom_qty": 8}}
    admin.odoo_undo(change=admin.odoo_write(**increase)["change"])
    result = admin.odoo_write(**increase)
    wizard = odoo("sale.advance.payment.inv", "create", {}, context=(context := {"active_ids": [order]}))
    odoo("sale.advance.payment.inv", "create_invoices", [wizard], context=context)
    assert_undo_rejected(admin, result, "invoice_status")


def test_undo_deletes_an_imported_statement_line(odoo, admin, recorder, exit_stack):
    groups = odoo.find_field_name("res.users", "group_ids", "groups_id")
    group = odoo.resolve_xml_id("account.group_account_user")
    if not odoo.count_records("res.users", ["id", "=", odoo.uid], [groups, "in", [group]]):
        odoo("res.users", "write", [odoo.uid], {groups: [[4, group]]})
        exit_stack.callback(odoo, "res.users", "write", [odoo.uid], {groups: [[3, group]]})
    journal = odoo.search_ids("account.journal", ["type", "=", "bank"], ["company_id", "=", 1])[0]
    row = {"journal_id": journal, "amount": 7, "payment_ref": make_unique_name()}
    if odoo.version < 16:
        row["statement_id"] = odoo.create("account.bank.statement", journal_id=journal)

    with recorder.record() as diff:
        result = admin.import_rows(STATEMENT_LINE, [row])
        assert admin.odoo_undo(change=result["change"]) == {"deleted": {STATEMENT_LINE: 1}}
    assert diff == []


def test_write_to_lines_with_an_unknown_outcome_is_undone_or_gives_the_old_values(odoo, proxy, start_service):
    agent = start_service(odoo_url=proxy.url, odoo_commit_timeout=1e-9)
    order = odoo.create_order([2, 3])
    first_line, second_line = odoo.read_field("sale.order", order, "order_line")

    def write_with_lost_response(command):
        proxy.inject_fault("write", "lose_reply")
        with expect_error("outcome_unknown") as error:
            agent.odoo_write(model="sale.order", ids=[order], values={"order_line": [command]})
        return error["change"]

    change_id = write_with_lost_response({"id": first_line, "product_uom_qty": 9})
    assert odoo.read_field("sale.order.line", first_line, "product_uom_qty") == 9
    agent.odoo_undo(change=change_id)
    assert odoo.read_field("sale.order.line", first_line, "product_uom_qty") == 2

    change_id = write_with_lost_response([2, second_line])
    with expect_error("rejected", f"sale.order.line {second_line}", '"product_uom_qty":3'):
        agent.odoo_undo(change=change_id)
