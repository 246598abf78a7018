"""Creates, writes and deletions, each verified by reading directly from Odoo."""

import json

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error


@pytest.fixture(params=["odoo_write", "odoo_execute_kw"])
def write_record(request, any_agent):
    """A function that writes `values` to one record, parametrized over `odoo_write` and `odoo_execute_kw`."""
    if request.param == "odoo_write":
        return lambda model, record_id, **values: any_agent.odoo_write(model=model, ids=[record_id], values=values)
    return lambda model, record_id, **values: any_agent.execute_kw(model, "write", [record_id], values)


@pytest.fixture
def lead(odoo):
    return odoo.create("crm.lead", name=make_unique_name(), user_id=False, country_id=odoo.resolve_xml_id("base.fr"))


@pytest.fixture
def order(odoo):
    return odoo.create_order((1, 2), user_id=False)


def test_many2one_accepts_every_reference_format(odoo, write_record, lead):
    italy = odoo.resolve_xml_id("base.it")
    for reference in (italy, [italy, "Italy"], "Italy", "italy ", "IT", "it", str(italy), {"id": italy}):
        odoo("crm.lead", "write", [lead], {"country_id": False})
        write_record("crm.lead", lead, country_id=reference)
        assert odoo.read_field("crm.lead", lead, "country_id") == [italy, "Italy"], reference
    write_record("crm.lead", lead, country_id=None)
    assert odoo.read_field("crm.lead", lead, "country_id") is False


def test_ambiguous_or_unknown_many2one_is_rejected(odoo, write_record, lead):
    name = make_unique_name()
    duplicates = [odoo.create_partner(name=name), odoo.create_partner(name=name)]
    with expect_error("ambiguous", *duplicates):
        write_record("crm.lead", lead, partner_id=name)
    with expect_error("not_found", "Italy"):
        write_record("crm.lead", lead, country_id="Ital")
    with expect_error("not_found", 999999):
        write_record("crm.lead", lead, country_id=999999)
    with expect_error("ambiguous", "Spain"):
        write_record("crm.lead", lead, country_id=[odoo.resolve_xml_id("base.it"), "Spain"])
    with expect_error("invalid_input"):
        write_record("crm.lead", lead, country_id=True)
    assert odoo.read_field("crm.lead", lead, "country_id")[1] == "France"
    odoo("res.partner", "write", [duplicates[0]], {"active": False})
    write_record("crm.lead", lead, partner_id=name)
    assert odoo.read_field("crm.lead", lead, "partner_id")[0] == duplicates[1]


def test_names_are_matched_by_display_name_then_name_then_code(odoo, admin):
    company, name = make_unique_name("Firm"), make_unique_name("Word")
    parent = odoo.create_partner(name=company, is_company=True)
    child, partner_with_code = odoo.create_partner(name=name, parent_id=parent), odoo.create_partner(ref=name)
    product = odoo.create_product(name=name, default_code=f"C{partner_with_code}")
    for partner_name, product_name in (
        (f"{company}, {name}", f"[C{partner_with_code}] {name}"),
        (name, f"c{partner_with_code}"),
    ):
        values = {"partner_id": partner_name, "order_line": [{"product_id": product_name}]}
        [record] = admin.odoo_create(model="sale.order", values=values, dry_run=True)["records"]
        assert (record["partner_id"][0], record["order_line"][0]["product_id"][0]) == (child, product)


def test_name_is_resolved_within_the_field_domain(odoo, admin):
    with expect_error("ambiguous"):
        admin.odoo_create(model="res.partner", values={"name": "x", "state_id": "CA"})
    values = {"name": "x", "state_id": "CA", "country_id": "US"}
    [partner] = admin.odoo_create(model="res.partner", values=values)["ids"]
    assert odoo.read_field("res.partner", partner, "state_id")[0] == odoo.resolve_xml_id("base.state_us_5")


def test_scalars_are_converted_or_rejected(odoo, write_record, lead):
    write_record(
        "crm.lead",
        lead,
        active="false",
        color="3",
        priority="High",
        date_deadline="2027-07-15T23:30:00-08:00",
        zip=20100,
    )
    fields = ["active", "color", "priority", "date_deadline", "zip"]
    assert list(odoo("crm.lead", "read", [lead], fields)[0].values())[1:] == [False, 3, "2", "2027-07-15", "20100"]
    for invalid_values in (
        {"color": 2.9},
        {"color": True},
        {"active": "perhaps"},
        {"expected_revenue": "1,5"},
        {"name": ["x"]},
        {"priority": "Urgent"},
        {"date_deadline": "15/07/2027"},
        {"nmae": "x"},
        {"partner_id.name": "x"},
    ):
        with expect_error("invalid_input"):
            write_record("crm.lead", lead, **invalid_values)


def test_datetimes_are_converted_to_utc(odoo, admin, order):
    for input_value, expected in [
        ("2027-07-15T10:00:00+02:00", "2027-07-15 08:00:00"),
        ("2027-07-15", "2027-07-14 22:00:00"),
    ]:
        admin.odoo_write(
            model="sale.order", ids=[order], values={"commitment_date": input_value}, context={"tz": "Europe/Rome"}
        )
        assert odoo.read_field("sale.order", order, "commitment_date") == expected


def test_plain_text_in_html_field_is_escaped(odoo, admin):
    task = admin.odoo_create(model="project.task", values={"name": "x", "description": "a <b and\nc"})["ids"][0]
    assert odoo.read_field("project.task", task, "description") == "<p>a &lt;b and<br>c</p>"


@pytest.mark.parametrize("values", [{"state": "sale"}, {"amount_total": 1}, {"create_date": "2020-01-01"}, {"id": 1}])
def test_read_only_fields_are_rejected(odoo, write_record, order, values):
    before = odoo("sale.order", "read", [order], list(values))
    with expect_error("invalid_input", "read-only", "action_confirm"):
        write_record("sale.order", order, **values)
    assert odoo("sale.order", "read", [order], list(values)) == before


def test_read_result_can_be_written_back(odoo, admin, order):
    odoo("sale.order", "action_confirm", [order])
    [record] = admin.odoo_read(model="sale.order", ids=[order])["records"]
    admin.odoo_write(model="sale.order", ids=[order], values=record | {"client_order_ref": "PO-1"})
    assert admin.odoo_read(model="sale.order", ids=[order])["records"] == [record | {"client_order_ref": "PO-1"}]


def test_create_accepts_only_settable_read_only_fields(odoo, admin):
    values = {"move_type": "out_invoice", "state": "draft", "partner_id": odoo.create_partner()}
    [invoice] = admin.odoo_create(model="account.move", values=values)["ids"]
    assert odoo.read_field("account.move", invoice, "move_type") == "out_invoice"
    for read_only_values in ({"state": "posted"}, {"amount_total_signed": 5}):
        with expect_error("invalid_input", "read-only"):
            admin.odoo_create(model="account.move", values=values | read_only_values)


def test_line_deletion_requires_an_explicit_command(odoo, write_record, order):
    first_line, second_line = odoo.read_field("sale.order", order, "order_line")
    for implicit_deletion in ([first_line], None, first_line):
        with expect_error("invalid_input", "delete", second_line):
            write_record("sale.order", order, order_line=implicit_deletion)
    other_orders_line = odoo.read_field("sale.order", odoo.create_order(user_id=False), "order_line")[0]
    for commands in ([{"id": other_orders_line, "price_unit": 1}], [[2, other_orders_line]]):
        with expect_error("not_found", other_orders_line):
            write_record("sale.order", order, order_line=commands)

    write_record(
        "sale.order",
        order,
        order_line=[{"id": first_line, "price_unit": 7}, {"product_id": odoo.create_product()}, [2, second_line]],
    )
    write_record("sale.order", order, order_line=[1, first_line, {"discount": 50}])
    lines = odoo("sale.order.line", "read", odoo.read_field("sale.order", order, "order_line"), ["price_subtotal"])
    assert [line["price_subtotal"] for line in lines] == [3.5, 100]


def test_many2many_accepts_commands_ids_and_names(odoo, any_agent, lead):
    def write_tags(value):
        result = any_agent.odoo_write(model="crm.lead", ids=[lead], values={"tag_ids": value})
        assert sorted(result["changes"][0]["after"]["tag_ids"]) == sorted(odoo.read_field("crm.lead", lead, "tag_ids"))
        return [sorted(result["changes"][0][side]["tag_ids"]) for side in ("before", "after")]

    assert write_tags([6, 0, [1, 2]]) == [[], [1, 2]]
    assert write_tags([4, 3]) == [[1, 2], [3, 4]]
    assert write_tags([[4, 1], [3, 4]]) == [[3, 4], [1, 3]]
    assert write_tags([odoo.read_field("crm.tag", 2, "name"), [5, odoo.read_field("crm.tag", 5, "name")]]) == [
        [1, 3],
        [2, 5],
    ]
    assert write_tags([]) == [[2, 5], []]


def test_missing_id_is_not_found(odoo, admin):
    tag = odoo.create("res.partner.category", name=make_unique_name())
    with expect_error("not_found", 999999):
        admin.odoo_write(model="res.partner.category", ids=[tag, 999999], values={"color": 99})
    with expect_error("not_found", 999999):
        admin.odoo_unlink(model="res.partner.category", ids=[tag, 999999])
    with expect_error("not_found", 999999):
        admin.execute_kw("res.partner.category", "unlink", [999999])
    assert odoo.read_field("res.partner.category", tag, "color") != 99


def test_multi_record_create_is_atomic(odoo, admin):
    name = make_unique_name()
    with expect_error("rejected"):
        admin.odoo_create(model="res.partner", records=[{"ref": name, "name": "ok"}, {"ref": name}])
    with expect_error("not_found", "records[1]"):
        admin.odoo_create(
            model="res.partner", records=[{"ref": name, "name": "ok"}, {"name": "x", "country_id": "Narnia"}]
        )
    assert odoo.count_records("res.partner", ["ref", "=", name]) == 0
    created = admin.odoo_create(model="res.partner", records=[{"name": f"{name} {number}"} for number in (1, 2)])
    assert admin.odoo_unlink(model="res.partner", ids=created["ids"])["names"] == [f"{name} 1", f"{name} 2"]
    assert odoo.count_records("res.partner", ["id", "in", created["ids"]]) == 0


def test_dry_run_sends_no_write_and_consumes_no_sequence_number(odoo, start_service, proxy, order):
    agent, line = start_service(odoo_url=proxy.url), odoo.read_field("sale.order", order, "order_line")[0]
    created = agent.odoo_create(model="sale.order", values={"partner_id": "Azure Interior"}, dry_run=True)
    assert [row["partner_id"] for row in created["records"]] == [
        [odoo.resolve_xml_id("base.res_partner_12"), "Azure Interior"]
    ]
    assert "constraints" in created["unchecked"]
    values = {"client_order_ref": "New", "order_line": [{"id": line, "price_unit": 5}]}
    [change] = agent.odoo_write(model="sale.order", ids=[order], values=values, dry_run=True)["changes"]
    assert (change["before"]["client_order_ref"], change["after"]["client_order_ref"]) == (None, "New")
    assert (change["before"]["order_line"][0]["price_unit"], change["after"]["order_line"][0]["price_unit"]) == (100, 5)
    assert agent.odoo_unlink(model="sale.order", ids=[order], dry_run=True)["names"] == [
        odoo.read_field("sale.order", order, "name")
    ]
    assert not {"create", "write", "unlink", "load"} & {request.method for request in proxy.requests}
    numbers = [int(odoo.read_field("sale.order", order_id, "name")[1:]) for order_id in (order, odoo.create_order())]
    assert numbers[1] == numbers[0] + 1


def test_dry_run_checks_access_rights(sales, order):
    with expect_error("access_denied"):
        sales.odoo_unlink(model="sale.order", ids=[order], dry_run=True)


def test_note_renders_markdown_escapes_html_and_notifies_only_on_request(odoo, get_agent, credential_type, lead):
    agent, customer = get_agent("sales", credential_type), odoo.create_partner(email="customer@example.com")
    odoo("crm.lead", "message_subscribe", [lead], [customer])
    note = agent.odoo_post_message(model="crm.lead", id=lead, body="**bold** and a < b <script>x</script>")["id"]
    assert (
        odoo.read_field("mail.message", note, "body").strip()
        == "<p><strong>bold</strong> and a &lt; b &lt;script&gt;x&lt;/script&gt;</p>"
    )
    assert odoo.read_field("mail.message", note, "notified_partner_ids") == []
    message = get_agent("admin", credential_type).odoo_post_message(
        model="crm.lead", id=lead, body="Hello", notify=True
    )
    assert customer in odoo.read_field("mail.message", message["id"], "notified_partner_ids")
    assert customer in [partner[0] for partner in message["notified"]]


def test_activity_is_assigned_to_the_caller_by_default(odoo, get_agent, credential_type, lead):
    agent = get_agent("sales", credential_type)
    default_activity = agent.odoo_schedule_activity(model="crm.lead", id=lead, summary="Mine")
    assert odoo.read_field("mail.activity", default_activity["id"], "user_id")[1] == "Sandbox Sales"
    assigned_activity = get_agent("admin", credential_type).odoo_schedule_activity(
        model="crm.lead", id=lead, summary="Theirs", user="sales", due="2031-01-31"
    )
    assert (
        odoo.read_field("mail.activity", assigned_activity["id"], "user_id")[1],
        assigned_activity["date_deadline"],
    ) == (
        "Sandbox Sales",
        "2031-01-31",
    )
    assert agent.search_ids("crm.lead", [["id", "=", lead], ["activity_user_id", "=", "sales"]]) == [lead]
    with expect_error("not_found", "Call"):
        agent.odoo_schedule_activity(model="crm.lead", id=lead, summary="x", activity_type="Cal")
    with expect_error("invalid_input"):
        agent.odoo_post_message(model="res.country", id=1, body="x")


@pytest.mark.parametrize("tool", ["write", "import"])
def test_unchanged_price_sent_with_new_quantity_is_not_recomputed(odoo, admin, tool):
    line = odoo.read_field("purchase.order", 1, "order_line")[0]
    odoo("purchase.order.line", "write", [line], {"price_unit": 7})
    values = {"product_qty": odoo.read_field("purchase.order.line", line, "product_qty") + 1, "price_unit": 7}
    if tool == "write":
        admin.odoo_write(model="purchase.order.line", ids=[line], values=values)
    else:
        admin.data_import(model="purchase.order.line", format="json", data=json.dumps({"id": line, **values}), key="id")
    assert odoo("purchase.order.line", "read", [line], list(values)) == [{"id": line, **values}]


def test_many2many_add_and_remove_accept_names(odoo, admin):
    names = [make_unique_name() for _ in range(3)]
    tags = odoo("res.partner.category", "create", [{"name": name} for name in names])
    contact = odoo.create_partner(category_id=[[6, 0, tags[:2]]])
    admin.odoo_write(
        model="res.partner", ids=[contact], values={"category_id": {"remove": [names[0]], "add": names[2]}}
    )
    assert sorted(odoo.read_field("res.partner", contact, "category_id")) == tags[1:]


def test_id_and_name_pair_is_not_parsed_as_a_command(odoo, admin):
    pairs = [[row["id"], row["display_name"]] for row in odoo("res.partner.category", "read", [3, 4], ["display_name"])]
    contact = odoo.create_partner(category_id=[[6, 0, [2]]])
    admin.odoo_write(model="res.partner", ids=[contact], values={"category_id": pairs})
    assert sorted(odoo.read_field("res.partner", contact, "category_id")) == [3, 4]
