"""Creates and writes run Odoo's onchanges, and store the same values as Odoo's form view."""

from datetime import date, timedelta

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

RENTAL_MODEL = "sandbox.rental"


def create_record(agent, model, /, **values):
    return agent.odoo_create(model=model, values=values)["ids"][0]


def read_stored_values(odoo, model, record_id, *fields):
    [row] = odoo(model, "read", [record_id], fields, load=None)
    return tuple(row[field] for field in fields)


def create_storable_product(odoo, **values):
    return odoo.create_product(**odoo.select_by_version(18, {"is_storable": True}, {"type": "product"}), **values)


def get_stock_location(odoo):
    return odoo.resolve_xml_id("stock.stock_location_stock")


def set_on_hand_quantity(odoo, product, quantity):
    values = {"product_id": product, "location_id": get_stock_location(odoo), "inventory_quantity": quantity}
    quant = odoo("stock.quant", "create", values, context={"inventory_mode": True})
    if odoo.version > 14:  # Odoo 14 applies an inventory count on save.
        odoo("stock.quant", "action_apply_inventory", [quant])


def create_tax(odoo, tax_use, **values):
    return odoo.create(
        "account.tax", **{"name": make_unique_name("Tax"), "amount": 10, "type_tax_use": tax_use, **values}
    )


def test_invoice_line_gets_price_and_tax_from_product(odoo, admin):
    sales_tax = create_tax(odoo, "sale")
    line = {"product_id": odoo.create_product(taxes_id=[[6, 0, [sales_tax]]]), "quantity": 3}
    invoice = create_record(
        admin, "account.move", move_type="out_invoice", partner_id=odoo.create_partner(), invoice_line_ids=[line]
    )
    assert read_stored_values(odoo, "account.move", invoice, "amount_untaxed", "amount_total") == (300, 330)
    admin.odoo_write(model="account.move", ids=[invoice], values={"invoice_line_ids": [line]})
    assert read_stored_values(odoo, "account.move", invoice, "amount_untaxed", "amount_total") == (600, 660)
    odoo("account.move", "action_post", [invoice])
    assert odoo.read_field("account.move", invoice, "amount_residual") == 660


def test_purchase_order_gets_payment_terms_and_fiscal_position_from_vendor(odoo, admin):
    terms = odoo.resolve_xml_id("account.account_payment_term_30days")
    position = odoo.create("account.fiscal.position", name=make_unique_name())
    vendor = odoo.create_partner(property_supplier_payment_term_id=terms, property_account_position_id=position)
    order = create_record(
        admin, "purchase.order", partner_id=vendor, order_line=[{"product_id": odoo.create_product()}]
    )
    assert read_stored_values(odoo, "purchase.order", order, "payment_term_id", "fiscal_position_id") == (
        terms,
        position,
    )


@pytest.mark.parametrize("tool", ["create", "import"])
def test_inventory_count_replaces_on_hand_quantity(odoo, admin, tool):
    product = create_storable_product(odoo)
    set_on_hand_quantity(odoo, product, 10)
    count_values = {"product_id": product, "location_id": get_stock_location(odoo), "inventory_quantity": 25}
    if tool == "create":
        result = admin.odoo_create(model="stock.quant", values=count_values)
    else:
        result = admin.import_rows("stock.quant", [count_values])
    assert "not_stored" not in result
    if odoo.version > 14:
        quant_ids = odoo.search_ids("stock.quant", ["product_id", "=", product], ["inventory_quantity", "=", 25])
        admin.odoo_call_method(model="stock.quant", ids=quant_ids, method="action_apply_inventory")
    assert odoo.read_field("product.product", product, "qty_available") == 25
    moves = odoo("stock.move", "search_read", [["product_id", "=", product]], ["product_qty", "state"], order="id")
    assert [(move["product_qty"], move["state"]) for move in moves] == [(10, "done"), (15, "done")]


def test_direct_write_of_quant_quantity_is_rejected(odoo, admin):
    product = create_storable_product(odoo)
    with expect_error("invalid_input", "inventory_quantity"):
        admin.data_import(model="stock.quant", format="csv", data=f"Product,Location,Quantity\n{product},WH/Stock,5\n")
    with expect_error("invalid_input", "inventory_quantity"):
        create_record(admin, "stock.quant", product_id=product, location_id=get_stock_location(odoo), quantity=5)
    assert odoo.read_field("product.product", product, "qty_available") == 0


def test_manufacturing_order_consumes_its_components(odoo, admin):
    table, leg = create_storable_product(odoo), create_storable_product(odoo)
    set_on_hand_quantity(odoo, leg, 20)
    template = odoo.read_field("product.product", table, "product_tmpl_id")[0]
    create_record(admin, "mrp.bom", product_tmpl_id=template, bom_line_ids=[{"product_id": leg, "product_qty": 4}])
    order = create_record(admin, "mrp.production", product_id=table, product_qty=2)
    admin.odoo_call_method(model="mrp.production", ids=[order], method="action_confirm")
    admin.odoo_write(model="mrp.production", ids=[order], values={"qty_producing": 2})
    admin.odoo_call_method(model="mrp.production", ids=[order], method="button_mark_done")
    assert odoo.read_field("mrp.production", order, "state") == "done"
    assert [odoo.read_field("product.product", product, "qty_available") for product in (table, leg)] == [2, 12]


def test_receipt_move_line_stores_lot_and_expiration_date(odoo, admin):
    product, lot = create_storable_product(odoo, tracking="lot", use_expiration_date=True), make_unique_name("Lot")
    order = create_record(
        admin, "purchase.order", partner_id=odoo.create_partner(), order_line=[{"product_id": product}]
    )
    odoo("purchase.order", "button_confirm", [order])
    [move] = odoo.search_ids("stock.move", ["product_id", "=", product])
    lines_field, quantity_field = "move_line_ids", odoo.select_by_version(17, "quantity", "qty_done")
    line = {"lot_name": lot, quantity_field: 1, "expiration_date": "2031-05-06T07:00:00Z"}
    assert "not_stored" not in admin.odoo_write(model="stock.move", ids=[move], values={lines_field: [line]})
    [move_line] = odoo.search_ids("stock.move.line", ["lot_name", "=", lot])
    receipt = odoo.read_field("stock.move", move, "picking_id")[0]
    expected = (receipt, product, "2031-05-06 07:00:00")
    assert (
        read_stored_values(odoo, "stock.move.line", move_line, "picking_id", "product_id", "expiration_date")
        == expected
    )
    admin.odoo_write(model="stock.move.line", ids=[move_line], values={"expiration_date": "2032-01-01T00:00:00Z"})
    assert odoo.read_field("stock.move.line", move_line, "expiration_date") == "2032-01-01 00:00:00"


def test_meeting_for_lead_gets_the_context_defaults_of_the_leads_button(odoo, admin):
    lead = odoo.create("crm.lead", name=make_unique_name(), type="opportunity")
    times = {"start": "2031-05-06 10:00Z", "stop": "2031-05-06 11:00Z"}
    meeting = create_record(admin, "calendar.event", name="Demo", opportunity_id=lead, **times)
    assert read_stored_values(odoo, "calendar.event", meeting, "res_model", "res_id") == ("crm.lead", lead)
    # On Odoo 16 to 18, the lead's own meeting button creates no activity either.
    has_activity = odoo.version not in (16, 17, 18)
    assert (
        odoo.count_records("mail.activity", ["res_id", "=", lead], ["calendar_event_id", "=", meeting]) == has_activity
    )


def test_unit_outside_the_field_domain_is_rejected(odoo, admin):
    unit_field = odoo.find_field_name("sale.order.line", "product_uom_id", "product_uom")
    partner, product = odoo.create_partner(), odoo.create_product()

    def create_order(unit):
        return create_record(
            admin, "sale.order", partner_id=partner, order_line=[{"product_id": product, unit_field: unit}]
        )

    for kilogram in ("kg", odoo.resolve_xml_id("uom.product_uom_kgm")):
        with expect_error("not_found", "does not offer", "Units"):
            create_order(kilogram)
    assert not odoo.count_records("sale.order", ["partner_id", "=", partner])
    assert odoo.read_field("sale.order", create_order("Units"), "amount_total") == 100


def test_ambiguous_tax_name_is_resolved_by_move_type(odoo, admin):
    name = make_unique_name("15%")
    taxes = {"out_invoice": create_tax(odoo, "sale", name=name), "in_invoice": create_tax(odoo, "purchase", name=name)}
    for move_type, expected_tax in taxes.items():
        line = {"name": "Work", "price_unit": 10, "tax_ids": [name]}
        move = create_record(
            admin, "account.move", move_type=move_type, partner_id=odoo.create_partner(), invoice_line_ids=[line]
        )
        [move_line] = odoo.read_field("account.move", move, "invoice_line_ids")
        assert odoo.read_field("account.move.line", move_line, "tax_ids") == [expected_tax]


def test_ambiguous_lot_name_is_resolved_by_each_rows_product(odoo, admin):
    name, lot_model = make_unique_name("L1"), odoo.select_by_version(16, "stock.lot", "stock.production.lot")
    products = [create_storable_product(odoo, tracking="lot") for _ in range(2)]
    lots = [odoo.create(lot_model, name=name, product_id=product, company_id=1) for product in products]
    rows = [
        {"product_id": product, "location_id": get_stock_location(odoo), "lot_id": name, "inventory_quantity": 3}
        for product in products
    ]
    admin.import_rows("stock.quant", rows)
    for product, lot in zip(products, lots, strict=True):
        assert odoo.count_records(
            "stock.quant",
            ["product_id", "=", product],
            ["lot_id", "=", lot],
            ["location_id", "=", get_stock_location(odoo)],
        )


def test_ambiguous_journal_name_is_resolved_by_company(odoo, start_service):
    name, other_company = make_unique_name("Bank"), odoo.create("res.company", name=make_unique_name("Company"))
    journals = [
        odoo.create("account.journal", name=name, code=name[-5:], type="general", company_id=company)
        for company in (1, other_company)
    ]
    admin = start_service()
    assert (
        odoo.read_field("account.move", create_record(admin, "account.move", journal_id=name), "journal_id")[0]
        == journals[0]
    )
    context = {"allowed_company_ids": [other_company, 1]}
    [entry] = admin.odoo_create(model="account.move", values={"journal_id": name}, context=context)["ids"]
    assert odoo.read_field("account.move", entry, "journal_id")[0] == journals[1]


def test_ambiguous_error_lists_distinguishing_details(odoo, admin):
    name = make_unique_name()
    for email in ("one@example.com", "two@example.com"):
        odoo.create_partner(name=name, email=email)
    with expect_error("ambiguous", "one@example.com", "two@example.com"):
        create_record(admin, "crm.lead", name="x", partner_id=name)


def test_dry_run_returns_prices_taxes_and_totals(odoo, admin):
    sales_tax = create_tax(odoo, "sale")
    product, partner = odoo.create_product(taxes_id=[[6, 0, [sales_tax]]]), odoo.create_partner()
    documents = {
        "sale.order": {"order_line": [{"product_id": product, "product_uom_qty": 2}]},
        "account.move": {"move_type": "out_invoice", "invoice_line_ids": [{"product_id": product, "quantity": 2}]},
    }
    for model, values in documents.items():
        [preview] = admin.odoo_create(model=model, values={"partner_id": partner, **values}, dry_run=True)["records"]
        [line] = preview.get("order_line") or preview["invoice_line_ids"]
        assert (preview["amount_untaxed"], preview["amount_tax"], preview["amount_total"]) == (200, 20, 220)
        assert (line["price_unit"], (line.get("tax_ids") or line["tax_id"])[0][0]) == (100, sales_tax)
        assert not odoo.count_records(model, ["partner_id", "=", partner])


def test_custom_addon_onchanges_run_with_the_line_context(odoo, admin):
    result = admin.odoo_create(
        model=RENTAL_MODEL, values={"vehicle": "van", "days": 40, "extra_ids": [{"name": "Seat"}]}
    )
    assert "A deposit is due." in result["note"]
    assert read_stored_values(odoo, RENTAL_MODEL, result["ids"][0], "rate", "deposit", "total") == (80, 500, 3208)
    [extra] = odoo.read_field(RENTAL_MODEL, result["ids"][0], "extra_ids")
    assert read_stored_values(odoo, "sandbox.rental.extra", extra, "price", "vehicle") == (8, "van")


def test_multi_record_write_runs_a_form_for_each_record(odoo, admin):
    rentals = [odoo.create(RENTAL_MODEL, rate=rate) for rate in (50, 70)]
    admin.odoo_write(model=RENTAL_MODEL, ids=rentals, values={"extra_ids": [{"name": "Seat"}]})
    assert [odoo.read_field(RENTAL_MODEL, rental, "total") for rental in rentals] == [55, 77]


def test_input_value_takes_precedence_over_onchange(odoo, admin):
    rental = create_record(admin, RENTAL_MODEL, rate=55, vehicle="van")
    assert odoo.read_field(RENTAL_MODEL, rental, "rate") == 55
    admin.odoo_write(model=RENTAL_MODEL, ids=[rental], values={"vehicle": "bike", "rate": 55})
    assert odoo.read_field(RENTAL_MODEL, rental, "rate") == 55


def test_policy_applies_to_values_that_an_onchange_adds(odoo, admin):
    account = odoo.create_bank_account(odoo.create_partner())
    rental = odoo.create(RENTAL_MODEL, account_id=account)
    with expect_error("needs_approval", "res.partner.bank"):
        admin.odoo_write(model=RENTAL_MODEL, ids=[rental], values={"code": "refund"})
    assert odoo.read_field("res.partner.bank", account, "acc_number") != "ANOTHER"


def test_write_to_contact_with_bank_account_needs_no_approval(odoo, admin):
    vendor, values = odoo.create_partner(), {"name": make_unique_name(), "country_id": odoo.resolve_xml_id("base.it")}
    odoo.create_bank_account(vendor)
    admin.odoo_write(model="res.partner", ids=[vendor], values=values)
    assert read_stored_values(odoo, "res.partner", vendor, *values) == tuple(values.values())


def test_execute_kw_skips_onchanges_like_odoos_api(odoo, admin):
    values = {"vehicle": "van", "days": 40, "code": "!", "extra_ids": [[0, 0, {"name": "Seat"}]]}
    fields = ("rate", "deposit", "is_urgent", "total")
    service_id, direct_id = admin.execute_kw(RENTAL_MODEL, "create", values), odoo(RENTAL_MODEL, "create", values)
    assert (
        read_stored_values(odoo, RENTAL_MODEL, service_id, *fields)
        == read_stored_values(odoo, RENTAL_MODEL, direct_id, *fields)
        == (0, 0, False, 0)
    )
    admin.execute_kw(RENTAL_MODEL, "write", [service_id], {"vehicle": "bike"})
    assert odoo.read_field(RENTAL_MODEL, service_id, "rate") == 0


def test_large_import_shares_one_form_per_key_combination(odoo, start_service, proxy):
    name, agent = make_unique_name(), start_service(odoo_url=proxy.url)
    rows = [
        {"name": f"{name} {index}", "vehicle": ("bike", "van")[index % 2], "days": 1 + index % 20}
        for index in range(600)
    ]
    agent.import_rows(RENTAL_MODEL, rows)
    assert proxy.count_requests("onchange") <= 20
    rentals = odoo(RENTAL_MODEL, "search_read", [["name", "like", name]], ["total"], order="id")
    assert [row["total"] for row in rentals] == [(10, 80)[index % 2] * (1 + index % 20) for index in range(600)]


def test_form_is_not_shared_if_a_number_or_text_affects_an_onchange(odoo, admin):
    name = make_unique_name()
    rows = [{"name": name, "days": index + 1, "code": "now!" if index == 17 else "later"} for index in range(40)]
    ids = admin.odoo_create(model=RENTAL_MODEL, records=rows)["ids"]
    rentals = odoo(RENTAL_MODEL, "read", ids, ["deposit", "is_urgent"])
    assert [(row["deposit"], row["is_urgent"]) for row in rentals] == [
        (500 * (index >= 30), index == 17) for index in range(40)
    ]


def test_no_onchange_is_requested_without_a_trigger_field(odoo, start_service, proxy):
    agent, rental = start_service(odoo_url=proxy.url), odoo.create(RENTAL_MODEL)
    agent.odoo_write(model=RENTAL_MODEL, ids=[rental], values={"name": "Renamed"})
    agent.import_rows("crm.tag", [{"name": make_unique_name()} for _ in range(30)])
    assert proxy.count_requests("onchange") == 0


def test_field_domain_is_searched_with_the_fields_context(odoo, admin):
    employee, name = odoo.create("hr.employee", name=make_unique_name()), make_unique_name()
    allocation_values = odoo.select_by_version(
        16, {"requires_allocation": odoo.select_by_version(19, True, "yes")}, {"allocation_type": "fixed"}
    )
    leave_type = odoo.create("hr.leave.type", name=name, **allocation_values)
    allocation = odoo.create(
        "hr.leave.allocation", employee_id=employee, holiday_status_id=leave_type, number_of_days=5
    )
    odoo.run_sql(f"UPDATE hr_leave_allocation SET state = 'validate' WHERE id = {allocation}")
    monday = str(date.today() + timedelta(days=14 - date.today().weekday()))

    values = {
        "employee_id": employee,
        "holiday_status_id": name,
        "request_date_from": monday,
        "request_date_to": monday,
    }
    [leave] = admin.odoo_create(model="hr.leave", values=values)["ids"]
    assert odoo.read_field("hr.leave", leave, "holiday_status_id")[0] == leave_type


def test_value_of_invisible_field_gets_a_note(odoo, admin):
    def create_and_get_note(is_company):
        values = {"name": make_unique_name(), "is_company": is_company, "function": "Buyer"}
        return admin.odoo_create(model="res.partner", values=values).get("note", "")

    assert "res.partner.function may have no effect" in create_and_get_note(True)
    assert create_and_get_note(False) == ""
