"""Tests `data_import`: file variants, headers, keys, lines and error reports."""

import base64
import io
import json
from datetime import date

import openpyxl
import pytest

from app.data_io.importing import committing
from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

pytestmark = FIRST_ODOO


@pytest.fixture
def name():
    return make_unique_name("Row")


def import_data(agent, model, data, format_name="csv", **arguments):
    return agent.data_import(model=model, format=format_name, data=data, **arguments)


def read_leads(odoo, name, *fields):
    rows = odoo("crm.lead", "search_read", [["name", "like", name]], fields, order="id")
    return [tuple(row[field][1] if isinstance(row[field], list) else row[field] for field in fields) for row in rows]


def build_workbook(*rows, extra_sheets=()):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for sheet in (workbook.active, *map(workbook.create_sheet, extra_sheets)):
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


PLAIN_CSV = "name,expected_revenue,date_deadline,country_id\nNAME é,1234.5,2027-01-25,Italy\nNAME 2,1.5,2027-02-03,\n"
EUROPEAN_CSV = (
    "Opportunity;EXPECTED REVENUE;Expected Closing;Country\r\n"
    "NAME é;1.234,50 €;25.01.2027;italy\r\nNAME 2;1,50;03.02.2027;\r\n"
)
LEAD_FILE_VARIANTS = {
    "plain": ("csv", PLAIN_CSV.encode()),
    "european": ("csv", EUROPEAN_CSV.encode("cp1252")),
    "separator-line": ("csv", f"sep=;\r\n{EUROPEAN_CSV}".encode("utf-8-sig")),
    "unicode-text": ("csv", EUROPEAN_CSV.replace(";", "\t").encode("utf-16")),
    "total-row": ("csv", f"{EUROPEAN_CSV}Total:;1.236,00;;".encode()),
    "code-fence": ("csv", f"```csv\n{PLAIN_CSV}```\n".encode()),
    "title-row": ("csv", f"Leads, January\n\n{EUROPEAN_CSV}\n;;;\n".encode()),
    "american": (
        "csv",
        b"name, expected_revenue, date_deadline, country_id/id\n"
        b' NAME \xc3\xa9 , "$1,234.50", 1/25/27, base.it\nNAME 2,1.5,2/3/27',
    ),
    "json": (
        "json",
        json.dumps(
            {
                "records": [
                    {"name": "NAME é", "expected_revenue": 1234.5, "date_deadline": "25 Jan 2027", "country_id": "IT"},
                    {
                        "Name": "NAME 2",
                        "expected_revenue": "1.5",
                        "date_deadline": "February 3rd, 2027",
                        "country_id": False,
                    },
                ]
            }
        ).encode(),
    ),
    "xml": (
        "xml",
        """<?xml version="1.0" encoding="ISO-8859-1"?><export><leads>
        <lead name="NAME é"><expected_revenue>1234.5</expected_revenue><date_deadline>2027-01-25</date_deadline>
          <field name="country_id" ref="base.it"/></lead>
        <lead><name>NAME 2</name><expected_revenue>1.5</expected_revenue><date_deadline>20270203</date_deadline></lead>
        </leads></export>""".encode("latin-1"),
    ),
}


@pytest.mark.parametrize("variant", [*LEAD_FILE_VARIANTS, "excel"])
def test_every_file_variant_imports_the_same_leads(odoo, sales, name, variant):
    if variant == "excel":
        header = [None, "Opportunity", "Expected Revenue", "Expected Closing", "Country"]
        first_row, second_row = (
            [None, f"{name} é", 1234.5, date(2027, 1, 25), "Italy"],
            [None, f"{name} 2", "1,5", "2027-02-03"],
        )
        format_name, content = "excel", build_workbook(["Our leads"], [], header, first_row, [], second_row)
    else:
        format_name, content = LEAD_FILE_VARIANTS[variant]
        encoding = "utf-16-le" if variant == "unicode-text" else "ascii"
        content = content.replace("NAME".encode(encoding), name.encode(encoding))
    assert import_data(sales, "crm.lead", sales.upload_file(content), format_name)["created"] == 2
    assert read_leads(odoo, name, "name", "expected_revenue", "date_deadline", "country_id") == [
        (f"{name} é", 1234.5, "2027-01-25", "Italy"),
        (f"{name} 2", 1.5, "2027-02-03", False),
    ]


def test_semicolon_delimiter_and_decimal_comma_are_detected(odoo, admin, name):
    mapping = {"price": "expected_revenue", "date": "date_deadline", "Note": ""}
    result = import_data(admin, "crm.lead", f"name;price;date;note\n{name};1,50;25.01.2027;x", mapping=mapping)
    assert result["ignored"] == ["note"]
    assert read_leads(odoo, name, "id", "expected_revenue", "date_deadline") == [(result["ids"][0], 1.5, "2027-01-25")]


@pytest.mark.parametrize(
    ("column", "cell", "parameter", "argument", "expected"),
    [
        ("expected_revenue", "1,234", "decimal", ".", 1234),
        ("expected_revenue", "1.250", "decimal", ".", 1.25),
        ("date_deadline", "03/04/2027", "date_order", "dmy", "2027-04-03"),
        ("date_deadline", "03/04/2027", "date_order", "mdy", "2027-03-04"),
    ],
)
def test_ambiguous_column_is_rejected_without_explicit_format(
    odoo, admin, name, column, cell, parameter, argument, expected
):
    data = f"name;{column}\n{name};{cell}"
    with expect_error("invalid_input", cell, parameter):
        import_data(admin, "crm.lead", data)
    import_data(admin, "crm.lead", data, **{parameter: argument})
    assert read_leads(odoo, name, column) == [(expected,)]


def test_all_invalid_rows_are_reported_and_nothing_is_written(odoo, admin, name):
    duplicate_name = make_unique_name()
    duplicate_ids = [odoo.create_partner(name=duplicate_name), odoo.create_partner(name=duplicate_name)]
    rows = [
        f"{name},,,,",
        f"{name},Itlay,,,",
        "",
        f"{name},,{duplicate_name},,",
        f"{name},,,2.9,Urgent",
        ",Italy,,,",
        f"{name},,,,,stray",
    ]
    with expect_error("invalid_input", "Italy", *duplicate_ids) as error:
        import_data(
            admin,
            "crm.lead",
            "\n".join(["Title", "name,Country,Customer,color,priority", *rows]),
            mapping={"Customer": "partner_id"},
        )
    error_locations = [(row["row"], row["column"]) for row in error["rows"]]
    assert error_locations == [(4, "Country"), (6, "Customer"), (7, "color"), (7, "priority"), (9, None)]
    assert read_leads(odoo, name, "id") == []


def test_invalid_headers_are_reported(admin):
    with expect_error("invalid_input", "mapping") as error:
        import_data(admin, "res.partner", "name,mail box,Name\nx,y,z")
    assert [row["column"] for row in error["rows"]] == ["mail box", "Name"]
    with expect_error("invalid_input", "mapping", "nope"):
        import_data(admin, "res.partner", "name\nx", mapping={"nope": "ref"})


def test_reimport_with_key_updates_existing_records(odoo, get_agent, credential_type, name):
    agent = get_agent("admin", credential_type)
    data = f"ref,name,city,zip\n{name} 1,One,Rome,1\n{name} 2,Two,Milan,2\n"
    first_result = import_data(agent, "res.partner", data, key=["ref"])
    assert import_data(agent, "res.partner", data, key="Reference") == {
        "created": 0,
        "updated": 0,
        "unchanged": 2,
        "ids": first_result["ids"],
    }

    edited_data = data.replace("Rome,1", "Turin,").replace("Two", "Deux") + f"{name} 3,Three,,"
    assert import_data(agent, "res.partner", edited_data, key=["ref"], dry_run=True)["updated"] == 2
    assert odoo.read_field("res.partner", first_result["ids"][0], "city") == "Rome"
    result = import_data(agent, "res.partner", edited_data, key=["ref"])
    assert (result["created"], result["updated"], result["kept"]) == (1, 2, 1)
    rows = odoo("res.partner", "read", result["ids"], ["name", "city", "zip"])
    assert [(row["name"], row["city"], row["zip"]) for row in rows] == [
        ("One", "Turin", "1"),
        ("Deux", "Milan", "2"),
        ("Three", False, False),
    ]
    import_data(agent, "res.partner", edited_data, key=["ref"], clear_blanks=True)
    assert odoo.read_field("res.partner", first_result["ids"][0], "zip") is False

    with expect_error("invalid_input", "Row 2 is for the same record", "blank"):
        import_data(agent, "res.partner", f"ref,name\n{name} 9,A\n{name} 9,B\n,C", key=["ref"])


def test_blank_cell_in_new_record_uses_odoo_default(odoo, admin, name):
    result = import_data(admin, "product.product", f"name,list_price,sale_ok\n{name},,\n{name},0,no")
    rows = odoo("product.product", "read", result["ids"], ["list_price", "sale_ok"])
    assert [(row["list_price"], row["sale_ok"]) for row in rows] == [(1, True), (0, False)]


def test_numeric_ids_require_an_explicit_key(odoo, admin, name):
    partner = odoo.create_partner(name="Ours")
    data = f"id,name,ref\n{partner},{name},{name}"
    with expect_error("invalid_input", "key", "mapping"):
        import_data(admin, "res.partner", data)
    assert import_data(admin, "res.partner", data, key=["ref"])["created"] == 1
    assert odoo.read_field("res.partner", partner, "name") == "Ours"
    assert import_data(admin, "res.partner", data, key=["id"])["ids"] == [partner]
    assert odoo.read_field("res.partner", partner, "name") == name

    other_model_url = admin.data_export(model="res.partner.category", format="csv", fields=["name"])["file"]["url"]
    with expect_error("invalid_input", "key"):
        import_data(admin, "res.partner", other_model_url)


def test_external_ids_work_for_non_admin_user(odoo, sales, name):
    slug = name.replace(" ", "_")
    data = f'id,name,color,tag_ids.id\n{slug}_1,{name},3,"1,2"\n{slug}_2,{name},,'
    first_result = import_data(sales, "crm.lead", data)
    odoo("crm.lead", "write", first_result["ids"][:1], {"active": False})
    second_result = import_data(sales, "crm.lead", data.replace(",3,", ",4,"))
    assert (second_result["ids"], second_result["created"], second_result["updated"]) == (first_result["ids"], 0, 1)
    assert odoo.resolve_xml_id(f"__import__.{slug}_1") == first_result["ids"][0]
    assert (
        odoo.read_field("crm.lead", first_result["ids"][0], "color"),
        sorted(odoo.read_field("crm.lead", first_result["ids"][0], "tag_ids")),
    ) == (4, [1, 2])


@pytest.mark.parametrize("key_header", ["client_order_ref", "id"])
def test_one2many_lines_are_created_and_updated(odoo, admin, name, key_header):
    lamp, desk, slug = make_unique_name("Lamp"), make_unique_name("Desk"), name.replace(" ", "_")
    odoo.create_product(name=lamp)
    odoo.create_product(name=desk)
    key = [key_header] if key_header != "id" else []
    data = (
        f"{key_header},Customer,Order Lines/Product,order_line.product_uom_qty,order_line.price_unit,"
        "amount_total,partner_id.email\n"
        f"{slug}_1,Azure Interior,{lamp},2,,1,x\n,,{desk},3,7,,\n{slug}_2,Azure Interior,{desk},1,,,"
    )

    def read_lines(order):
        rows = odoo(
            "sale.order.line", "search_read", [["order_id", "=", order]], ["product_uom_qty", "price_unit"], order="id"
        )
        return [(row["product_uom_qty"], row["price_unit"]) for row in rows]

    result = import_data(admin, "sale.order", data, key=key)
    assert result["ignored"] == ["amount_total", "partner_id.email"]
    assert [read_lines(order) for order in result["ids"]] == [[(2, 100), (3, 7)], [(1, 100)]]
    assert import_data(admin, "sale.order", data, key=key)["unchanged"] == 2
    with expect_error("invalid_input", "order_line.id") as error:
        import_data(admin, "sale.order", data.replace(",3,7", ",4,7"), key=key)
    assert [row["row"] for row in error["rows"]] == [3]

    order = result["ids"][0]
    second_line_id = odoo.read_field("sale.order", order, "order_line")[1]
    update_data = (
        f"id,order_line.id,order_line.product_id,order_line.price_unit\n{order},{second_line_id},,8\n,,{lamp},9"
    )
    import_data(admin, "sale.order", update_data, key=["id"])
    assert read_lines(order) == [(2, 100), (3, 8), (1, 9)]


def test_name_that_contradicts_its_id_is_rejected(odoo, admin):
    partner = odoo.create_partner(country_id=odoo.resolve_xml_id("base.it"))
    exported_csv = admin.data_export(model="res.partner", ids=[partner], fields=["country_id"], format="csv")["content"]
    for country_name in ("Spain", "Spian"):
        with expect_error("invalid_input", country_name):
            import_data(admin, "res.partner", exported_csv.replace("Italy", country_name), key=["id"])


def test_odoo_rejection_reports_failed_row_and_committed_rows(odoo, admin, name, monkeypatch):
    data = "ref,name\n" + "\n".join(f"{name},{'' if number == 7 else number}" for number in range(2, 10))
    with expect_error("rejected") as error:
        import_data(admin, "res.partner", data)
    assert [row["row"] for row in error["rows"]] == [7] and error["committed_rows"] == ""
    assert odoo.count_records("res.partner", ["ref", "=", name]) == 0

    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 2)
    with expect_error("rejected") as error:
        import_data(admin, "res.partner", data)
    assert [row["row"] for row in error["rows"]] == [7] and error["committed_rows"] == "2-5"
    committed_rows = odoo("res.partner", "search_read", [["ref", "=", name]], ["name"])
    assert sorted(row["name"] for row in committed_rows) == list("2345")


def test_names_are_resolved_in_bulk(odoo, start_service, proxy, name):
    agent = start_service(odoo_url=proxy.url)
    countries = [
        row["name"] for row in odoo("res.country", "search_read", [["name", "not like", ","]], ["name"], limit=200)
    ]
    request_counts = []
    for row_count in (2, 2, 200):
        proxy.requests.clear()
        import_data(
            agent,
            "res.partner",
            "name,Country\n" + "\n".join(f"{name},{country}" for country in countries[:row_count]),
            dry_run=True,
        )
        # `onchange` is excluded: each country needs a separate request.
        request_counts.append(len(proxy.requests) - proxy.count_requests("onchange"))
    assert request_counts[1] == request_counts[2]


def test_several_data_sheets_require_sheet_argument(admin, name):
    data = base64.b64encode(build_workbook(["name"], [name], extra_sheets=["Older"])).decode()
    with expect_error("invalid_input", "sheet", "Older"):
        import_data(admin, "res.partner", data, "excel")
    assert import_data(admin, "res.partner", data, "excel", sheet="older", dry_run=True)["created"] == 1


def test_excel_number_formats_are_applied(odoo, admin, name):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in (["Read me"], ["Our leads are on the next sheet."]):
        workbook.active.append(row)
    sheet = workbook.create_sheet()
    for row in (["name", "zip", "street", "probability"], [name, 1067, 0.15, 0.15]):
        sheet.append(row)
    sheet["B2"].number_format, sheet["C2"].number_format, sheet["D2"].number_format = "00000", "0%", "0%"
    workbook.save(buffer)
    url = admin.upload_file(buffer.getvalue())
    with expect_error("invalid_input", "15%", "percentage"):
        import_data(admin, "crm.lead", url, "excel")
    import_data(admin, "crm.lead", url, "excel", mapping={"probability": ""})
    assert read_leads(odoo, name, "zip", "street") == [("01067", "15%")]


def test_total_row_is_skipped_only_if_its_sum_matches(admin):
    data = "name,expected_revenue\nA,1\nB,2\nSubtotal,3\nTotal,5\nC,1\nSubtotal,6\nGrand total,9"
    result = import_data(admin, "crm.lead", data, dry_run=True)
    assert result["created"] == 4 and "[4, 7, 8]" in result["note"]


@pytest.mark.parametrize(
    "data",
    [
        "name,city,color\nA,Total,1\nB,Total,1\nC,Total,1",
        "id,name,color\n1,A,1\n2,B,1\n3,Total,2",
    ],
)
def test_record_containing_total_label_is_imported(admin, data):
    assert import_data(admin, "crm.lead", data, key=["name"], dry_run=True)["created"] == 3


def test_hyphen_in_header_is_ignored(odoo, admin, name):
    [contact] = import_data(admin, "res.partner", f"Name;E-mail\n{name};a@example.com")["ids"]
    assert odoo.read_field("res.partner", contact, "email") == "a@example.com"


def test_line_is_matched_by_external_id(odoo, admin):
    order = odoo.create_order()
    [[order_id, line_id]] = odoo("sale.order", "export_data", [order], ["id", "order_line/id"])["datas"]
    data = f"id,order_line/id,order_line/product_uom_qty\n{order_id},{line_id},7"
    import_data(admin, "sale.order", data)
    [line] = odoo.read_field("sale.order", order, "order_line")
    assert odoo.read_field("sale.order.line", line, "product_uom_qty") == 7
    with expect_error("invalid_input", "may be new"):
        import_data(admin, "sale.order", data.replace(f"{line_id},7", "elsewhere.line,8"))


def test_role_without_create_permission_can_update_by_key(odoo, start_service, name):
    contact = odoo.create_partner(ref=name)
    agent = start_service(policy='[roles.default]\ndeny = ["res.partner:create"]')
    import_data(agent, "res.partner", f"ref,city\n{name},Rome", key=["ref"])
    assert odoo.read_field("res.partner", contact, "city") == "Rome"
    with expect_error("forbidden"):
        import_data(agent, "res.partner", f"ref,name\n{name} 2,New", key=["ref"])


def test_ambiguous_total_row_is_rejected(admin):
    with expect_error("invalid_input", "Row 4", "may be a total"):
        import_data(admin, "crm.lead", "name,city,color\nA,Rome,1\nB,Oslo,2\nTotal,Paris,3")
    assert (
        import_data(admin, "crm.lead", "name,city,color\nTotal,Paris,3\nA,Rome,1\nB,Oslo,2", dry_run=True)["created"]
        == 3
    )


def test_each_missing_id_is_reported_on_its_row(admin):
    with expect_error("invalid_input") as error:
        import_data(admin, "res.partner", "id,city\n999998,Rome\n999999,Oslo", key=["id"])
    assert [row["message"] for row in error["rows"]] == [
        f"res.partner has no record with id {missing_id}." for missing_id in (999998, 999999)
    ]


@pytest.mark.parametrize("format_name", ["csv", "json", "xml"])
def test_ids_exported_from_another_database_are_ignored(odoo, start_service, proxy, name, format_name):
    # Both services use the same store.
    agent, other_database_agent = start_service(), start_service(odoo_url=proxy.url)
    company = odoo.create_partner(name=f"{name} Ltd", is_company=True)
    contact = odoo.create_partner(name=name, ref=name, parent_id=company)
    export = other_database_agent.data_export(
        model="res.partner", ids=[contact], fields=["name", "ref", "parent_id"], format=format_name
    )
    odoo("res.partner", "write", [contact, company], {"name": "A stranger", "ref": False})
    same_name_company_id = odoo.create_partner(name=f"{name} Ltd", is_company=True)

    with expect_error("invalid_input", "another system's ids"):
        import_data(agent, "res.partner", export["file"]["url"], format_name)
    [created_id] = import_data(agent, "res.partner", export["file"]["url"], format_name, key=["ref"])["ids"]
    assert odoo.read_field("res.partner", created_id, "parent_id")[0] == same_name_company_id
    assert odoo.read_field("res.partner", contact, "name") == "A stranger"


def test_reference_between_rows_is_unicode_normalized(odoo, admin, name):
    ids = import_data(admin, "res.partner.category", f"name,parent_id\nChild,{name} e\u0301\n{name} é,")["ids"]
    assert odoo.read_field("res.partner.category", ids[0], "parent_id")[0] == ids[1]
