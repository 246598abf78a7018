"""Tests `data_export`, and the round trip through `data_import`."""

import asyncio
import csv
import io
import json
from datetime import UTC, date, datetime
from xml.etree import ElementTree

import mcp
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.data_io import exporting
from app.data_io.formats import excel
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

FORMATS = ["csv", "excel", "json", "xml"]


def parse_csv_rows(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def load_sheet(content):
    return openpyxl.load_workbook(io.BytesIO(content)).active


def test_formulas_are_escaped_and_empty_values_are_blank(odoo, admin):
    partner = odoo.create_partner(name="=1+1", phone="+1 555 0100", partner_latitude=-4.0, color=0)
    export_arguments = {
        "model": "res.partner",
        "ids": [partner],
        "fields": ["name", "phone", "partner_latitude", "color", "city", "country_id"],
    }
    external_id_count = odoo.count_records("ir.model.data")

    result = admin.data_export(**export_arguments, format="csv")
    content = admin.download_file(result)
    assert content.startswith(b"\xef\xbb\xbf") and result["content"] == content.decode("utf-8-sig")
    assert parse_csv_rows(content) == [
        ["id", "name", "phone", "partner_latitude", "color", "city", "country_id", "country_id.id"],
        [str(partner), "'=1+1", "'+1 555 0100", "-4.0", "0", "", "", ""],
    ]
    cells = load_sheet(admin.download_file(admin.data_export(**export_arguments, format="excel")))[2]
    assert [(cell.value, cell.data_type) for cell in cells[1:5]] == [
        ("=1+1", "s"),
        ("+1 555 0100", "s"),
        (-4, "n"),
        (0, "n"),
    ]
    assert [cell.value for cell in cells[5:]] == [None] * 3
    assert odoo.count_records("ir.model.data") == external_id_count


def test_excel_cells_are_typed_and_datetimes_are_local(odoo, admin):
    order = odoo.create_order((), date_order="2027-07-15 10:00:00", validity_date="2027-08-01", require_signature=True)
    fields = ["date_order", "validity_date", "require_signature"]
    result = admin.data_export(
        model="sale.order", ids=[order], fields=fields, format="excel", context={"tz": "Europe/Rome"}
    )
    row = [cell.value for cell in load_sheet(admin.download_file(result))[2]]
    assert row == [order, datetime(2027, 7, 15, 12), datetime(2027, 8, 1), True]


def test_lines_follow_their_parent_in_requested_order(odoo, admin):
    orders = [odoo.create_order((1, 2)), odoo.create_order(()), odoo.create_order((3,))]
    export_arguments = {
        "model": "sale.order",
        "ids": orders,
        "order": "id desc",
        "fields": ["state", "order_line.product_uom_qty"],
    }
    rows = parse_csv_rows(admin.download_file(admin.data_export(**export_arguments, format="csv")))
    assert rows[0] == ["id", "state", "order_line.id", "order_line.product_uom_qty"]
    expected = [(orders[2], "3.0"), (orders[1], ""), (orders[0], "1.0"), ("", "2.0")]
    assert [(row[0], row[3]) for row in rows[1:]] == [(str(order_id), quantity) for order_id, quantity in expected]
    records = json.loads(admin.download_file(admin.data_export(**export_arguments, format="json")))
    assert [len(record["order_line"]) for record in records] == [1, 0, 2]
    root = ElementTree.fromstring(admin.download_file(admin.data_export(**export_arguments, format="xml")))
    assert [line.text for line in root.iter("product_uom_qty")] == ["3.0", "1.0", "2.0"]


def test_paged_export_writes_all_records_and_reports_progress(odoo, admin, monkeypatch):
    monkeypatch.setattr(exporting, "INITIAL_PAGE_SIZE", 50)
    progress_updates = []

    async def run_export():
        async def record_progress(progress, total, _message):
            progress_updates.append((progress, total))

        async with mcp.Client(f"{admin.url}/mcp") as client:
            arguments = {"model": "res.country.state", "format": "csv", "fields": ["country_id"], "order": "code desc"}
            response = await client.call_tool(
                "data_export", {"arguments": arguments}, progress_callback=record_progress
            )
            return json.loads(response.content[0].text)

    result = asyncio.run(run_export())
    expected = odoo("res.country.state", "search_read", [], ["country_id"], order="code desc, id")
    assert parse_csv_rows(admin.download_file(result))[1:] == [
        [str(row["id"]), row["country_id"][1], str(row["country_id"][0])] for row in expected
    ]
    assert (
        len(progress_updates) > 3 and progress_updates[-1] == (len(expected), len(expected)) == (result["count"],) * 2
    )


def test_invalid_export_requests_are_rejected(admin, sales, monkeypatch):
    with expect_error("invalid_input", "ids"):
        admin.data_export(model="res.partner", format="csv", ids=[], domain=[])
    with expect_error("not_found", 999999):
        admin.data_export(model="res.partner", format="csv", ids=[1, 999999])
    with expect_error("invalid_input", "odoo_read_file"):
        admin.data_export(model="res.partner", format="csv", fields=["image_1920"])
    with expect_error("access_denied", "export"):
        sales.data_export(model="res.partner", format="csv")
    monkeypatch.setattr(excel, "MAX_ROWS", 100)
    with expect_error("invalid_input", "csv"):
        admin.data_export(model="res.country", format="excel")
    monkeypatch.setattr(exporting, "MAX_RECORDS", 100)
    with expect_error("invalid_input", "at most 100"):
        admin.data_export(model="res.country", format="csv")


def test_truncated_excel_cell_is_reported_and_rejected_on_import(odoo, admin):
    partner = odoo.create_partner(street="😀" * 20_000)
    result = admin.data_export(model="res.partner", ids=[partner], fields=["street"], format="excel")
    assert "street in row 2" in result["note"]
    with expect_error("invalid_input", "truncated"):
        admin.data_import(model="res.partner", format="excel", data=result["file"]["url"])


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("res.partner", []),
        ("res.partner", ["name", "email", "comment", "category_id", "parent_id", "child_ids", "country_id.code"]),
        (
            "sale.order",
            [
                "name",
                "state",
                "partner_id",
                "date_order",
                "note",
                "order_line.product_id",
                "order_line.price_unit",
                "order_line.name",
            ],
        ),
        (
            "account.move",
            ["name", "move_type", "invoice_date", "invoice_line_ids.tax_ids", "invoice_line_ids.account_id"],
        ),
    ],
)
def test_reimporting_an_export_changes_nothing(admin, model, fields, format_name):
    export_result = admin.data_export(model=model, fields=fields, format=format_name, domain=[["id", "<", 40]])
    result = admin.data_import(model=model, format=format_name, data=export_result["file"]["url"], clear_blanks=True)
    assert (result["created"], result["updated"], result["unchanged"]) == (0, 0, export_result["count"])


EDGE_CASE_TEXTS = [
    "=1+1",
    "-4.0",
    "+1 555 0100",
    "'=x",
    "@x",
    "007",
    "1,234",
    "TRUE",
    "False",
    "a\r\nb",
    " x ",
    "_x000D_",
    "\x01",
    "<b>&amp;",
    '"',
    ";",
    "sep=;",
]
TEXTS = st.sampled_from(EDGE_CASE_TEXTS) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=20
)
DATETIMES = st.datetimes(datetime(1972, 1, 1), datetime(2036, 1, 1)) | st.just(datetime(2027, 10, 31, 0, 30))
LEADS = st.fixed_dictionaries(
    {
        "name": TEXTS,
        "street": st.just(False) | TEXTS,
        "color": st.integers(-(2**31) + 1, 2**31 - 1),
        "expected_revenue": st.integers(-(10**10), 10**10).map(lambda cents: cents / 100),
        "probability": st.sampled_from([1.234, 12.345, 0.001, 1e-05]) | st.floats(0.5, 99),
        "priority": st.sampled_from("0123"),
        "date_deadline": st.just(False) | st.dates(date(1800, 1, 1), date(2200, 1, 1)).map(str),
        "date_conversion": st.just(False)
        | DATETIMES.map(lambda value: value.replace(microsecond=0, tzinfo=UTC).isoformat(" ")[:19]),
        "country_id": st.just(False) | st.integers(1, 200),
        "tag_ids": st.sets(st.integers(1, 5)).map(lambda ids: [[6, 0, sorted(ids)]]),
    }
)


@settings(max_examples=3, suppress_health_check=list(HealthCheck))
@given(leads=st.lists(LEADS, min_size=8, max_size=12))
def test_generated_records_round_trip_in_every_format(odoo, start_service, leads):
    """The records are overwritten before each import, so the test passes only if the import parses every cell."""
    admin = start_service(policy='[roles.default]\nopen_fields = ["crm.lead:date_conversion"]')
    ids = odoo("crm.lead", "create", leads, context={"tracking_disable": True})
    fields = list(leads[0])
    original_rows = odoo("crm.lead", "read", ids, fields)
    urls_by_format = {
        format_name: admin.data_export(model="crm.lead", ids=ids, fields=fields, format=format_name)["file"]["url"]
        for format_name in FORMATS
    }
    overwrite_values = {
        "name": make_unique_name(),
        "street": "x",
        "color": 1,
        "expected_revenue": 1,
        "probability": 0.25,
        "priority": "1",
        "date_deadline": "2001-01-01",
        "date_conversion": "2001-01-01 00:00:00",
        "country_id": 201,
        "tag_ids": [[6, 0, [6]]],
    }
    for format_name, url in urls_by_format.items():
        odoo("crm.lead", "write", ids, overwrite_values)
        assert admin.data_import(model="crm.lead", format=format_name, data=url, clear_blanks=True)["updated"] == len(
            ids
        )
        restored_rows = odoo("crm.lead", "read", ids, fields)
        assert restored_rows == original_rows, format_name
    odoo("crm.lead", "unlink", ids)


def test_nested_path_exceeding_row_limit_is_rejected(admin, monkeypatch):
    monkeypatch.setattr("app.data_io.exporting.MAX_ROWS", 100_000)
    path = "country_id.state_ids.country_id.state_ids.name"
    with expect_error("invalid_input", "related rows"):
        admin.data_export(model="res.country.state", fields=[path], format="csv")
