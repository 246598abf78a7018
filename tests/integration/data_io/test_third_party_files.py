"""Tests the import of files that other software produced, and the export with labels as headers."""

import csv
import io
import json
from datetime import date

import httpx
import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error
from tests.support.sheets import build_ods, build_xls, build_xlsx

CATEGORY_MODEL = "res.partner.category"


@pytest.fixture
def name():
    return make_unique_name("Row")


def import_csv(agent, model, data, **arguments):
    return agent.data_import(model=model, format="csv", data=data, **arguments)


def read_parent_ids(odoo, model, ids):
    return [(odoo.read_field(model, record_id, "parent_id") or [None])[0] for record_id in ids]


def test_invoice_lines_require_move_type(odoo, admin, name):
    vendor, product = odoo.create_partner(), odoo.create_product()
    header = "ref,partner_id.id,invoice_line_ids.product_id.id,invoice_line_ids.price_unit"
    data = f"{header}\n{name},{vendor},{product},70\n,,{product},30"
    with expect_error("invalid_input", "move_type", "`defaults`", "in_invoice"):
        import_csv(admin, "account.move", data)
    with expect_error("invalid_input", "move_type"):
        admin.odoo_create(model="account.move", values={"ref": name, "invoice_line_ids": [{"product_id": product}]})
    assert odoo.count_records("account.move", ["ref", "=", name]) == 0

    [bill] = import_csv(admin, "account.move", data, defaults={"move_type": "in_invoice"})["ids"]
    assert [odoo.read_field("account.move", bill, field) for field in ("move_type", "amount_untaxed")] == [
        "in_invoice",
        100,
    ]


def test_defaults_apply_only_to_blank_fields_of_new_records(odoo, admin, name):
    existing_id = odoo.create_partner(ref=name, city="Bern")
    data = f"ref,name,city\n{name},Old,\n{name}2,New,\n{name}3,Other,Turin"
    ids = import_csv(admin, "res.partner", data, key=["ref"], defaults={"city": "Rome", "country_id": "Italy"})["ids"]
    rows = [
        (
            odoo.read_field("res.partner", record_id, "city"),
            bool(odoo.read_field("res.partner", record_id, "country_id")),
        )
        for record_id in ids
    ]
    assert ids[0] == existing_id and rows == [("Bern", False), ("Rome", True), ("Turin", True)]
    with expect_error("invalid_input", "In `defaults`", "Did you mean: city"):
        import_csv(admin, "res.partner", "name\nx", defaults={"citty": "Rome"})


@pytest.mark.parametrize(
    "data",
    [
        "name,parent_id\nNAME c,NAME a / NAME b\nNAME a,\nNAME b,name A",
        "id,name,parent_id/id\nNAME_c,NAME c,NAME_b\nNAME_a,NAME a,\nNAME_b,NAME b,NAME_a",
    ],
    ids=["names", "external-ids"],
)
def test_rows_can_reference_each_other_in_any_order(odoo, admin, name, data):
    name = name.replace(" ", "_")
    data = data.replace("NAME", name).replace("name A", f"{name.upper()} A")
    assert import_csv(admin, CATEGORY_MODEL, data, dry_run=True)["created"] == 3
    result = import_csv(admin, CATEGORY_MODEL, data)
    _, root_id, child_id = result["ids"]
    assert read_parent_ids(odoo, CATEGORY_MODEL, result["ids"]) == [child_id, None, root_id]
    admin.odoo_undo(change=result["change"])
    assert odoo.count_records(CATEGORY_MODEL, ["name", "like", name]) == 0


def test_existing_record_can_reference_new_row(odoo, admin, name):
    existing_id = odoo.create_partner(ref=name, name="Bob")
    data = f"ref,name,is_company,street,parent_id\n{name},Bob,,,{name} Ltd\n{name}2,{name} Ltd,yes,Quay 2,"
    result = import_csv(admin, "res.partner", data, key=["ref"])
    assert (result["created"], result["updated"]) == (1, 1)
    assert read_parent_ids(odoo, "res.partner", [existing_id]) == result["ids"][1:]
    assert odoo.read_field("res.partner", existing_id, "street") == "Quay 2"
    assert import_csv(admin, "res.partner", data, key=["ref"])["unchanged"] == 2


def test_reference_to_new_row_is_not_restricted_by_form_domain(odoo, admin, name):
    ids = import_csv(admin, "res.partner", f"name,parent_id\n{name},\nBob,{name}")["ids"]
    assert read_parent_ids(odoo, "res.partner", ids) == [None, ids[0]]


def test_address_with_its_company_name_is_not_matched_as_parent(odoo, admin, name):
    company = odoo.create_partner(name=name, is_company=True)
    data = f"name,ref,type,parent_id\n{name},,delivery,{name}\n{name},,invoice,{name}\nAl,{name},,{name}\nBob,,,{name}"
    assert read_parent_ids(odoo, "res.partner", import_csv(admin, "res.partner", data)["ids"]) == [company] * 4


def test_key_matching_includes_defaults(odoo, admin, name):
    invoice, vendor = odoo.create_invoice(post=False, ref=name), odoo.create_partner()
    bill_arguments = {
        "data": f"ref,partner_id.id\n{name},{vendor}",
        "key": ["ref"],
        "defaults": {"move_type": "in_invoice"},
    }
    assert [import_csv(admin, "account.move", **bill_arguments)["created"] for _ in range(2)] == [1, 0]
    assert odoo.read_field("account.move", invoice, "partner_id")[0] != vendor

    contact_arguments = {"data": f"ref,name,city\n{name},x,", "key": ["ref", "city"], "defaults": {"city": "Rome"}}
    assert [import_csv(admin, "res.partner", **contact_arguments)["created"] for _ in range(2)] == [1, 0]
    with expect_error("invalid_input", "Row 3 is for the same record"):
        import_csv(admin, "res.partner", f"name,parent_id\n{name},\nBob,{name}\nBob,{name}", key=["name", "parent_id"])


@pytest.mark.parametrize("rows", ["New (3),9\nA,5\nB,3", "New (2),8\nA,5\nB,3\nTotal,8", "X (1),5\nA,5\nY (1),5\nA,5"])
def test_ambiguous_grouped_sheet_is_rejected(admin, rows):
    with expect_error("invalid_input", "group"):
        import_csv(admin, "crm.lead", f"name,expected_revenue\n{rows}")


def test_account_is_created_in_multi_company_database(odoo, admin, name):
    type_field = odoo.select_by_version(16, "account_type", "user_type_id")
    code = str(990_000 + odoo.count_records("account.account"))
    [account] = import_csv(admin, "account.account", f"name,code,{type_field}\n{name},{code},Expenses")["ids"]
    assert odoo.read_field("account.account", account, "code") == code


@pytest.mark.parametrize("model", ["product.product", "project.project", "crm.team"])
def test_dry_run_does_not_require_fields_that_odoo_sets(admin, model):
    assert import_csv(admin, model, ",name\n0,x", mapping={"*": ""}, dry_run=True)["created"] == 1


def test_line_can_reference_new_row(odoo, admin, name):
    data = f"name,item_ids.base,item_ids.base_pricelist_id\n{name} b,pricelist,{name} a\n{name} a,,"
    derived, base = import_csv(admin, "product.pricelist", data)["ids"]
    [rule] = odoo.read_field("product.pricelist", derived, "item_ids")
    assert odoo.read_field("product.pricelist.item", rule, "base_pricelist_id")[0] == base


def test_cyclic_or_ambiguous_reference_writes_nothing(odoo, admin, name):
    with expect_error("invalid_input", "[3, 4]", "cycle"):
        import_csv(admin, CATEGORY_MODEL, f"name,parent_id\n{name},\n{name} a,{name} b\n{name} b,{name} a")
    with expect_error("invalid_input", "rows [2, 3]"):
        import_csv(admin, CATEGORY_MODEL, f"name,parent_id\n{name},\n{name},\n{name} b,{name}")
    with expect_error("invalid_input", "Row 3"):
        import_csv(admin, CATEGORY_MODEL, f"name,parent_id,color\n{name},,1\n{name} b,{name},red")
    assert odoo.count_records(CATEGORY_MODEL, ["name", "like", name]) == 0


@pytest.mark.parametrize("build_file", [build_xlsx, build_xls, build_ods])
def test_group_headings_are_skipped_in_every_spreadsheet_format(odoo, admin, name, build_file):
    rows = [
        ["Opportunity", "Expected Revenue", "Expected Closing", "Zip"],
        ["New (2)", 30.5],
        [name, 10.5, date(2027, 1, 25), 10115],
        [f"{name} (1)", 20, 46412],
        ["Won (1)", 5],
        [name, 5, "46412"],
    ]
    result = admin.data_import(model="crm.lead", format="excel", data=admin.upload_file(build_file(rows)))
    leads = odoo("crm.lead", "read", result["ids"], ["expected_revenue", "date_deadline", "zip"])
    assert [(row["expected_revenue"], row["zip"]) for row in leads] == [(10.5, "10115"), (20, False), (5, False)]
    assert {row["date_deadline"] for row in leads} == {"2027-01-25"} and "[2, 5]" in result["note"]


def test_plural_header_and_renamed_product_are_matched(odoo, admin, name):
    product = odoo.create_product(default_code=name)
    data = f"Customer*/.id,Order Lines/Products*\n{odoo.create_partner()},[{name}] An old name"
    result = import_csv(admin, "sale.order", data)
    [line] = odoo.read_field("sale.order", result["ids"][0], "order_line")
    assert odoo.read_field("sale.order.line", line, "product_id")[0] == product


@pytest.mark.parametrize(("header", "similar_field"), [("Inactive", "active"), ("Height", "weight")])
def test_similar_header_is_proposed_but_not_applied(odoo, admin, name, header, similar_field):
    data = f"Name,{header}\n{name},1"
    with expect_error("invalid_input", "No field") as error:
        import_csv(admin, "product.template", data)
    assert error["proposed_mapping"] == {header: similar_field}
    assert import_csv(admin, "product.template", data, mapping={"*": ""})["ignored"] == [header]


def test_translated_external_id_header_is_recognized(odoo, get_agent, name):
    data = f"ID esterno,Opportunità\n{name.replace(' ', '_')},{name}"
    assert [import_csv(get_agent("italian"), "crm.lead", data)["created"] for _ in range(2)] == [1, 0]


def test_many2many_name_containing_comma_is_not_split(odoo, admin, name):
    tags = [odoo.create(CATEGORY_MODEL, name=tag_name) for tag_name in (f"{name} 1,5 m", f"{name} x", f"{name}, Inc.")]
    [contact] = import_csv(admin, "res.partner", f"name;category_id\nx;{name} 1,5 m,{name} x, {name}, Inc.")["ids"]
    assert sorted(odoo.read_field("res.partner", contact, "category_id")) == tags


def test_keys_and_names_are_unicode_normalized(odoo, admin, name):
    company, existing_id = (
        odoo.create_partner(name=f"{name} Société", is_company=True),
        odoo.create_partner(name=f"{name} Café"),
    )
    data = f"name,parent_id\n{name}\xa0Cafe\u0301,{name}\xa0Socie\u0301te\u0301"
    assert import_csv(admin, "res.partner", data, key=["name"])["ids"] == [existing_id]
    assert read_parent_ids(odoo, "res.partner", [existing_id]) == [company]
    assert odoo.read_field("res.partner", existing_id, "name") == f"{name} Café"


def test_blank_required_cell_accepts_default_of_zero(odoo, admin):
    vendor_field = odoo.select_by_version(16, "partner_id", "name")
    vendor, template = odoo.create_partner(), odoo.create("product.template", name="x")
    data = f"{vendor_field}.id,min_qty,product_tmpl_id.id\n{vendor},,{template}"
    [price] = import_csv(admin, "product.supplierinfo", data)["ids"]
    assert odoo.read_field("product.supplierinfo", price, "min_qty") == 0


def test_space_after_delimiter_is_stripped(odoo, admin, name):
    [product] = import_csv(admin, "product.template", f"name, description_sale\n{name}, Good\n")["ids"]
    assert odoo.read_field("product.template", product, "description_sale") == "Good"


def test_unknown_columns_return_one_short_error_and_wildcard_drops_them(odoo, admin, name):
    empty_headers, filled_headers = (
        [f"Custom Field {index} - Type" for index in range(20)],
        [f"Relation {index} - Value" for index in range(15)],
    )
    data = f"Name,{','.join(empty_headers + filled_headers)}\n{name}{',' * 20}{',x' * 15}"
    with expect_error("invalid_input", *filled_headers, '"*": ""', "odoo_query") as error:
        import_csv(admin, "res.partner", data)
    assert len(json.dumps(error)) < 1500 and empty_headers[0] not in json.dumps(error)
    result = import_csv(admin, "res.partner", data, mapping={"*": "", filled_headers[0]: "city"})
    assert (
        result["ignored"] == empty_headers + filled_headers[1:]
        and odoo.read_field("res.partner", result["ids"][0], "city") == "x"
    )


def test_repeated_row_errors_are_grouped(admin):
    rows = [f"x,many{index},{'never' if index % 2 else ''}" for index in range(300)]
    with expect_error("invalid_input", "300 rows are invalid") as error:
        import_csv(admin, "crm.lead", "\n".join(["name,expected_revenue,date_deadline", *rows]))
    assert [(row["row"], row["more"]) for row in error["rows"]] == [(2, 299), (3, 149)]
    assert len(json.dumps(error)) < 1200 and len(httpx.get(error["file"]["url"]).text.splitlines()) == 450


def test_ambiguous_header_error_suggests_alternative_fields(admin, name):
    with expect_error("invalid_input", "'Company' was read as company_id", "parent_id", "company_name"):
        import_csv(admin, "res.partner", f"Name,Company\nBob,{name}")


def import_duplicate_barcodes(agent, name):
    """Import three products, of which rows 3 and 4 have the same barcode, and return the error."""
    barcode = name.replace(" ", "")
    with expect_error("rejected") as error:
        import_csv(agent, "product.product", f"name,barcode\n{name},{barcode}0\n{name} a,{barcode}\n{name} b,{barcode}")
    return error


def test_unique_constraint_violation_reports_rejected_row(odoo, admin, name):
    if odoo.version == 16:
        pytest.skip("Odoo 16 accepts duplicate barcodes within one request")
    error = import_duplicate_barcodes(admin, name)
    assert {row["row"] for row in error["rows"]} == {4}
    assert odoo.count_records("product.product", ["name", "like", name]) == 0


def test_unique_constraint_violation_names_conflicting_row(odoo, admin, name):
    if odoo.version < 17:
        pytest.skip("Before Odoo 17, the error doesn't identify the duplicate barcode")
    error = import_duplicate_barcodes(admin, name)
    assert "Row 3 has the same barcode" in error["rows"][0]["message"]


def test_dry_run_returns_values_before_and_after(odoo, admin, name):
    ids = odoo("product.template", "create", [{"name": f"{name} {index}", "list_price": index} for index in range(40)])
    data = "\n".join(["id,list_price", *(f"{record_id},99" for record_id in ids)])
    changes = import_csv(admin, "product.template", data, key=["id"], dry_run=True)["changes"]
    assert [(change["before"]["list_price"], change["after"]["list_price"]) for change in changes] == [
        (index, 99) for index in range(40)
    ]


@pytest.mark.parametrize(
    ("model", "data", "missing_field"),
    [("sale.order", "origin\nx", "partner_id"), ("product.template", "list_price\n5", "name")],
)
def test_dry_run_reports_missing_required_column(admin, model, data, missing_field):
    with expect_error("invalid_input", "is required", missing_field):
        import_csv(admin, model, data, dry_run=True)


def test_label_headers_export_has_labels_and_no_ids(odoo, admin, name):
    order = odoo.create_order((2, 3), partner_id=odoo.create_partner(name=name))
    export_arguments = {"model": "sale.order", "ids": [order], "headers": "labels"}
    result = admin.data_export(
        **export_arguments, format="csv", fields=["partner_id", "state", "order_line.product_uom_qty"]
    )
    assert list(csv.reader(io.StringIO(result["content"]))) == [
        ["Customer", "Status", "Order Lines/Quantity"],
        [name, "Quotation", "2.0"],
        ["", "", "3.0"],
    ]
    with expect_error("invalid_input", "csv and excel"):
        admin.data_export(**export_arguments, format="json")
