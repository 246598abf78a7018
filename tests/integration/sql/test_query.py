"""odoo_query: access control, column types, error messages, resource limits, files and charts."""

import csv
import io
import json
import os
import shutil
import time
from contextlib import nullcontext
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import sync_playwright

from app.sql import query, subprocesses
from tests.clients import CLIENTS_DIRECTORY, NEEDS_CLIENTS, PROGRAM_DIRECTORY, run_command
from tests.conftest import FIRST_ODOO
from tests.support.scenarios import build_step
from tests.support.service import assert_all_fail, assert_all_forbidden, expect_error


def run_query(agent, sql, model=None, **arguments):
    """Call `odoo_query` with `sql`. If `model` is set, the model's records are the table `t`."""
    table = {key: arguments.pop(key) for key in ("domain", "fields", "group_by", "aggregates") if key in arguments}
    return agent.odoo_query(tables=[{"name": "t", "model": model, **table}] if model else [], sql=sql, **arguments)


def query_file(agent, data, sql="from t", format_name="csv", **options):
    """Call odoo_query with the file `data` as the table `t`."""
    return agent.odoo_query(tables=[{"name": "t", "data": data, "format": format_name, **options}], sql=sql)


@pytest.mark.parametrize("model", ["sale.order", "crm.lead", "mail.message", "ir.attachment"])
def test_query_returns_same_records_as_search(odoo, sales, admin, model):
    domain = [["id", "in", odoo.search_ids(model, order="id", limit=400)]]
    search_ids = sales.search_ids(model, domain)
    [[query_ids]] = run_query(sales, "select list(id order by id) from t", model, domain=domain)["rows"]
    assert (query_ids or []) == search_ids and len(search_ids) < len(admin.search_ids(model, domain))


def test_query_enforces_role_policy(odoo, start_with_rules, sales):
    agent = start_with_rules('hidden_fields = ["product.*:standard_price"]\ndeny = ["hr.*", "res.partner:export"]')
    assert_all_forbidden(
        [
            lambda: run_query(agent, "select standard_price from t", "product.product"),
            lambda: run_query(agent, "select product_id.standard_price from t", "sale.order.line"),
            lambda: run_query(agent, "from t", "product.product", fields=["standard_price"]),
            lambda: run_query(agent, "from t", "product.template", aggregates=["standard_price:max"]),
            lambda: run_query(agent, "select id from t", "product.product", domain=[["standard_price", ">", 5]]),
            lambda: run_query(agent, "select access_token from t", "sale.order"),
            lambda: run_query(agent, "from t", "hr.employee"),
            lambda: run_query(agent, "from t", "ir.config_parameter"),
            lambda: run_query(agent, "select name from t", "res.partner", format="csv"),
        ]
    )
    assert "standard_price" not in run_query(agent, "select * from t limit 1", "product.product")["columns"]
    with expect_error("access_denied"):
        run_query(sales, "from t", "purchase.order")

    message = odoo.create(
        "mail.message",
        model="res.partner",
        res_id=odoo.create_partner(),
        body='<a href="/my/orders/1?access_token=s3cret-0123456789">x</a>',
    )
    reversed_body = run_query(agent, "select reverse(body) from t", "mail.message", domain=[["id", "=", message]])[
        "rows"
    ][0][0]
    assert "HIDDEN" in reversed_body[::-1] and "s3cret" not in reversed_body[::-1]


def test_result_file_requires_export_permission(odoo, start_service):
    _, login = odoo.create_base_user()
    agent = start_service(odoo_user=login, odoo_password="a long password")
    with expect_error("access_denied", "export"):
        run_query(agent, "select name from t", "res.country", format="csv")
    truncated = run_query(agent, "select name from t", "res.country")
    assert "file" not in truncated and truncated["count"] > len(truncated["rows"]) and "no file" in truncated["note"]


def test_columns_have_field_types_and_nested_paths(odoo, admin):
    customer = odoo.create_partner(country_id=odoo.resolve_xml_id("base.it"))
    order = odoo.create_order([0.1, 0.2], partner_id=customer, date_order="2031-07-14 22:30:00")
    sql = """select o.partner_id, partner_id.country_id.code, date_order, date_order::date, typeof(amount_total)[:7],
        list_sum([line.product_uom_qty for line in order_line]) = 0.3, type_name,
        current_date, opportunity_id.name, 1 / 0 from t as o"""
    fields = ["order_line.product_uom_qty"]
    result = run_query(
        admin, sql, "sale.order", domain=[["id", "=", order]], fields=fields, context={"tz": "Asia/Tokyo"}
    )
    [row] = result["rows"]
    [order_row] = odoo("sale.order", "read", [order], ["type_name"])
    assert row[0]["id"] == customer and row[1:7] == [
        "IT",
        "2031-07-15T07:30:00+09:00",
        "2031-07-15",
        "DECIMAL",
        True,
        order_row["type_name"],
    ]
    assert row[7:] == [admin.odoo_whoami(context={"tz": "Asia/Tokyo"})["today"], None, None]


def test_sum_over_mixed_currencies_is_ambiguous(odoo, admin):
    customer, euro = odoo.create_partner(), odoo.resolve_xml_id("base.EUR")
    with (
        odoo.override_values("res.currency", euro, active=True)
        if not odoo.read_field("res.currency", euro, "active")
        else nullcontext()
    ):
        invoices = [
            odoo.create_invoice(100, post=False, partner_id=customer, **values)
            for values in ({}, {"currency_id": euro})
        ]
    record_table = {"domain": [["id", "in", invoices]]}
    aggregate_table = {**record_table, "aggregates": ["amount_total:sum"]}
    assert_all_fail(
        "ambiguous",
        [
            lambda: run_query(admin, "select sum(amount_total) from t", "account.move", **record_table),
            lambda: run_query(
                admin,
                "select sum(amount_total) from t",
                "account.move",
                **record_table,
                fields=["amount_total", "currency_id"],
            ),
            lambda: run_query(
                admin,
                "select sum(move_id.amount_total) from t",
                "account.move.line",
                domain=[["move_id", "in", invoices]],
            ),
            lambda: run_query(admin, "select sum(amount_total_sum) from t", "account.move", **aggregate_table),
        ],
        "EUR, USD",
    )
    expected_rows = [["EUR", 100], ["USD", 100]]
    sql = "select currency_id.name, sum(amount_total) from t group by 1 order by 1"
    assert run_query(admin, sql, "account.move", **record_table)["rows"] == expected_rows
    sql = "select currency, amount_total_sum from t order by 1"
    assert run_query(admin, sql, "account.move", **aggregate_table)["rows"] == expected_rows
    sql = "select count(*), sum(amount_total_signed) > 0 from t"
    assert run_query(admin, sql, "account.move", **record_table)["rows"] == [[2, True]]


def test_sql_error_includes_table_schema_and_suggestions(admin, monkeypatch):
    with expect_error("invalid_input", "amount_total", "t(id BIGINT, name VARCHAR"):
        run_query(admin, "select name, amount_totl from t", "sale.order")
    with expect_error("invalid_input", "syntax error"):
        run_query(admin, "select from where", "sale.order")
    monkeypatch.setattr(query, "MAX_TOTAL_ROWS", 100)
    with expect_error("invalid_input", "group_by"):
        run_query(admin, "select count(*) from t", "res.country")


def test_pivot_query_runs_in_batch(odoo, admin):
    steps = [
        build_step("odoo_search_read", "two", model="res.country", domain=[["code", "in", ["IT", "US"]]]),
        build_step(
            "odoo_query",
            tables=[{"name": "t", "model": "res.country.state", "domain": [["country_id", "in", "$two"]]}],
            sql="pivot (select country_id.code as country from t) on country using count(*)",
        ),
    ]
    result = admin.odoo_batch(steps=steps)["steps"][1]
    counts = [odoo.count_records("res.country.state", ["country_id.code", "=", code]) for code in ("IT", "US")]
    assert (result["columns"], result["rows"]) == (["IT", "US"], [counts])


@FIRST_ODOO
def test_sql_cannot_access_files_settings_or_extensions(admin, tmp_path):
    (secret_file := tmp_path / "secret.txt").write_text("s3cret")
    statements = [
        f"from read_text('{secret_file}')",
        f"from '{secret_file}'",
        f"from glob('{tmp_path}/*')",
        f"copy (select 1) to '{tmp_path}/out.csv'",
        f"attach '{tmp_path}/out.db'",
        "set enable_external_access = true",
        f"install httpfs from '{tmp_path}'",
        "select 1; select 2",
        "select getenv('PATH')",
    ]
    assert_all_fail("invalid_input", [lambda sql=sql: run_query(admin, sql) for sql in statements])
    assert [path.name for path in tmp_path.iterdir()] == ["secret.txt"]


@FIRST_ODOO
def test_resource_limits_stop_query_without_blocking_other_calls(admin, thread_pool, monkeypatch):
    monkeypatch.setattr(subprocesses, "SQL_TIMEOUT_SECONDS", 5)
    slow_query = thread_pool.submit(
        run_query, admin, "select count(*) from range(1000000) a, range(1000000) b where hash(a.range, b.range) = 9"
    )
    time.sleep(0.5)
    assert run_query(admin, "select 1")["rows"] == [[1]] and admin.odoo_whoami() and not slow_query.done()
    with expect_error("invalid_input", "stopped after 5 seconds"):
        slow_query.result()

    assert_all_fail(
        "invalid_input",
        [
            lambda: run_query(admin, "select length(repeat('x', 3000000000))"),
            lambda: run_query(admin, "select list(range) from range(200000000)"),
        ],
        "memory",
    )
    with expect_error("invalid_input", "1,000,000 rows"):
        run_query(admin, "from range(5000000)")


@FIRST_ODOO
@pytest.mark.parametrize("format_name", ["csv", "excel", "json", "xml"])
def test_result_file_round_trips_and_escapes_formulas(admin, format_name):
    sql = """select '=1+1' as "=2+2 <b>", range as id, 1234.5 as amount, date '2031-03-04' as day,
        'Grüße, 世界' as "a name" from range(250)"""
    result = run_query(admin, sql, format=format_name)
    reread = query_file(admin, result["file"]["url"], "from t order by id desc limit 1", format_name)

    assert (result["count"], len(result["rows"])) == (250, 20)
    assert (reread["columns"], reread["rows"]) == (
        result["columns"],
        [["=1+1", 249, 1234.5, "2031-03-04", "Grüße, 世界"]],
    )
    if format_name == "excel":
        sheet = openpyxl.load_workbook(io.BytesIO(admin.download_file(result))).active
        assert [cell.data_type for row in sheet[1:2] for cell in row] == [*"sssss", *"snnds"]
    if format_name == "csv":
        assert [row[0] for row in csv.reader(io.StringIO(admin.download_file(result).decode("utf-8-sig")))][:2] == [
            "'=2+2 <b>",
            "'=1+1",
        ]


@FIRST_ODOO
def test_file_column_types_are_inferred_from_cells(admin):
    data = """Stock list

Code;Zip;Barcode;Phone;Price;Count;Day
ABC123;01067;4006381333931;+39 021 234;1.234,50;7;25/03/2027
EUR-9;10115;4006381333932;+39 021 235;€ 9,90;;01/04/2027"""
    assert query_file(admin, data)["rows"] == [
        ["ABC123", "01067", "4006381333931", "+39 021 234", 1234.5, 7, "2027-03-25"],
        ["EUR-9", "10115", "4006381333932", "+39 021 235", 9.9, None, "2027-04-01"],
    ]
    with expect_error("ambiguous", "date_order"):
        query_file(admin, "Day\n03/04/2027")
    assert query_file(admin, "Day\n03/04/2027", date_order="dmy")["rows"] == [["2027-04-03"]]


SALES_SQL = """from (values ('Azure Interior', 2030, 12500.5), ('Azure Interior', 2031, 18200),
    ('株式会社 東京商事', 2030, 9100), ('株式会社 東京商事', 2031, 4300),
    ('شركة النور للتجارة', 2030, 3000), ('شركة النور للتجارة', 2031, 7600),
    ('ООО «Ромашка» <b>&', 2030, 2100), ('ООО «Ромашка» <b>&', 2031, 1500),
    ('भारत ट्रेडर्स', 2030, 5100), ('บริษัท สยาม', 2031, 800)) as sales(customer, year, net_sales)"""
CHARTS = {
    "bars": (SALES_SQL, {"type": "bar", "x": "customer", "y": "net_sales", "series": "year"}),
    "months": (
        """select date '2031-01-01' + to_months(range) as month, range * 900 - 2000.5 as income,
            3000 + range % 4 * 700 as costs from range(12)""",
        {"type": "bar", "x": "month", "y": ["income", "costs"], "title": "Income and costs, 2031"},
    ),
    "line": (
        "select date '2031-01-01' + (range * range)::int as day, 50 + 20 * sin(range) as open_orders from range(14)",
        {"type": "line", "x": "day", "y": "open_orders"},
    ),
    "pie": (
        f"select customer, sum(net_sales) as sales {SALES_SQL} group by 1 order by 2 desc",
        {"type": "pie", "x": "customer", "y": "sales"},
    ),
}


@FIRST_ODOO
@pytest.mark.parametrize("name", CHARTS)
def test_chart_contains_expected_labels(admin, name, tmp_path):
    """Set QUERY_SCREENSHOTS to a directory to save the rendered charts there."""
    sql, chart = CHARTS[name]
    response = admin.send_request(
        "tools/call", {"name": "odoo_query", "arguments": {"arguments": {"sql": sql, "chart": chart}}}
    )
    result = json.loads(response["content"][0]["text"])
    png = admin.download_file({"file": result["chart"]})
    Path(os.environ.get("QUERY_SCREENSHOTS", tmp_path), f"{name}.png").write_bytes(png)

    expected_labels = {"months": ["2031-12", "Income", "Costs"], "line": ["Open orders by day"]}.get(
        name, ["東京商事", "النور", "&lt;b&gt;&amp;"]
    )
    assert (
        png.startswith(b"\x89PNG")
        and [label for label in expected_labels if label not in response["_meta"]["svg"]] == []
    )


@FIRST_ODOO
def test_invalid_chart_is_rejected(admin):
    invalid_charts = [
        (SALES_SQL, {"type": "bar", "x": "customer", "y": "net_sales"}),
        (SALES_SQL, {"type": "line", "x": "year", "y": "customer"}),
        (SALES_SQL, {"type": "bar", "x": "client", "y": "net_sales"}),
        ("select 'a' as x, -1 as y", {"type": "pie", "x": "x", "y": "y"}),
        ("select range as x, 1 as y from range(500)", {"type": "bar", "x": "x", "y": "y"}),
    ]
    assert_all_fail(
        "invalid_input",
        [lambda sql=sql, chart=chart: run_query(admin, sql, chart=chart) for sql, chart in invalid_charts],
    )


@FIRST_ODOO
@NEEDS_CLIENTS
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_view_renders_chart_and_table_in_mcp_apps_host(admin, tmp_path):
    [tool] = [tool for tool in admin.send_request("tools/list")["tools"] if tool["name"] == "odoo_query"]
    [view] = admin.send_request("resources/read", {"uri": tool["_meta"]["ui"]["resourceUri"]})["contents"]
    response = admin.send_request(
        "tools/call",
        {"name": "odoo_query", "arguments": {"arguments": dict(zip(("sql", "chart"), CHARTS["bars"], strict=True))}},
    )
    host_bundle = run_command(
        CLIENTS_DIRECTORY / "node_modules/.bin/esbuild",
        "--bundle",
        PROGRAM_DIRECTORY / "view_host.js",
        node_path=CLIENTS_DIRECTORY / "node_modules",
    )
    assert host_bundle.returncode == 0, host_bundle.stderr

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 760, "height": 900}), []
        page.on("request", lambda request: requests.append(request.url))
        page.add_script_tag(content=host_bundle.stdout)
        page.evaluate("([html, result]) => showView(html, result)", [view["text"], response])
        frame = page.frame_locator("iframe")
        frame.get_by_text("12,500.50").wait_for()
        page.wait_for_function("document.querySelector('iframe').height > 500")
        page.screenshot(path=Path(os.environ.get("QUERY_SCREENSHOTS", tmp_path), "view.png"))

        assert frame.locator("img").evaluate("image => image.naturalWidth") > 0
        assert frame.locator("tr").count() == 11 and frame.locator("b").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == []
        browser.close()
    assert view["mimeType"] == "text/html;profile=mcp-app"
