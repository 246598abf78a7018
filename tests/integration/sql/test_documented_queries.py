"""Compare each query of docs/questions.md with the equivalent query on Odoo's PostgreSQL database."""

import io
import json
import re
from datetime import timedelta

import openpyxl
import pytest

from tests.support.odoo import ROOT, make_unique_name
from tests.support.scenarios import get_user_date

PAGE = (ROOT / "docs/questions.md").read_text()


def load_documented_query(preceding_text):
    """Return the arguments of the first odoo_query example after `preceding_text`."""
    example = re.search(rf"{preceding_text}.*?```json odoo_query\n(.*?)```", PAGE, re.DOTALL)[1]
    return json.loads(example)["arguments"]


def query_database(odoo, sql):
    """Return the rows of `sql` from Odoo's PostgreSQL database."""
    rows = json.loads(odoo.run_sql(f"select coalesce(json_agg(row), '[]') from ({sql}) row"))
    return [list(row.values()) for row in rows]


def normalize_cell(cell):
    """Return a numeric `cell` as a float with two decimals, since JSON doesn't distinguish 5 from 5.0."""
    return round(float(cell), 2) if type(cell) in (int, float) else cell


def normalize_rows(rows):
    return sorted((list(map(normalize_cell, row)) for row in rows), key=str)


def assert_same_rows(actual_rows, expected_rows):
    """Assert that `actual_rows` and `expected_rows` have the same rows in any order, and are not empty."""
    assert normalize_rows(actual_rows) == normalize_rows(expected_rows) != []


def test_aged_receivables_match_database(odoo, admin):
    customer = odoo.create_partner()
    for days in (-5, 0, 1, 30, 31, 90):
        due = str(get_user_date(odoo) - timedelta(days))
        odoo.create_invoice(
            100.1 + days, partner_id=customer, invoice_date=due, invoice_date_due=due, invoice_payment_term_id=False
        )
    age = f"date '{get_user_date(odoo)}' - l.date_maturity"
    is_receivable = odoo.select_by_version(16, "a.account_type = 'asset_receivable'", "a.internal_type = 'receivable'")
    expected = f"""
        select p.name, c.name as currency, sum(l.amount_residual) filter (where {age} <= 0) as a,
            sum(l.amount_residual) filter (where {age} between 1 and 30) as b,
            sum(l.amount_residual) filter (where {age} > 30) as c
        from account_move_line l join account_move m on m.id = l.move_id join account_account a on a.id = l.account_id
            left join res_partner p on p.id = l.partner_id join res_currency c on c.id = l.company_currency_id
        where m.state = 'posted' and m.move_type in ('out_invoice', 'out_refund')
            and not l.reconciled and {is_receivable}
        group by 1, 2"""
    result = admin.odoo_query(**load_documented_query("Who owes"), format="json")
    assert_same_rows(
        [list(row.values()) for row in json.loads(admin.download_file(result))], query_database(odoo, expected)
    )


def test_year_comparison_workbook_matches_database(odoo, admin):
    year = get_user_date(odoo).year
    odoo.create_invoice(1234.56, invoice_date=f"{year - 1}-06-01")
    odoo.create_invoice(99, invoice_date=str(get_user_date(odoo)))
    sheet = openpyxl.load_workbook(
        io.BytesIO(admin.download_file(admin.odoo_query(**load_documented_query("How does this year"))))
    ).active
    header, *rows = sheet.values
    is_income_or_expense = odoo.select_by_version(
        16, "a.account_type ~ '^(income|expense)'", "a.internal_group in ('income', 'expense')"
    )
    expected = f"""
        select -sum(balance) filter (where extract(year from l.date) = {year - 1}) as a,
            -sum(balance) filter (where extract(year from l.date) = {year}) as b
        from account_move_line l join account_account a on a.id = l.account_id
        where l.parent_state = 'posted' and {is_income_or_expense}"""

    assert header == ("Account", "Currency", "Last year", "This year")
    assert_same_rows([[sum(row[index] or 0 for row in rows) for index in (2, 3)]], query_database(odoo, expected))
    assert {cell.number_format for cell in sheet["C"][1:] if cell.value} == {"#,##0.00"}
    assert sheet.column_dimensions["A"].width > max(len(row[0]) for row in rows)


def test_monthly_revenue_includes_empty_months_and_chart(odoo, admin):
    odoo.create_invoice(500, invoice_date=str(get_user_date(odoo) - timedelta(200)))
    expected = f"""
        select to_char(month, 'YYYY-MM-DD'), coalesce(sum(amount_untaxed_signed), 0)
        from generate_series(date_trunc('month', date '{get_user_date(odoo)}') - interval '11 months',
            date '{get_user_date(odoo)}', '1 month') month
        left join account_move on date_trunc('month', invoice_date) = month and state = 'posted' and company_id = 1
            and move_type in ('out_invoice', 'out_refund') group by 1"""
    result = admin.odoo_query(**load_documented_query("What was the revenue"))

    assert_same_rows(result["rows"], query_database(odoo, expected))
    assert result["count"] == 12 and 0 in [revenue for _, revenue in result["rows"]]
    assert admin.download_file({"file": result["chart"]}).startswith(b"\x89PNG")
    assert result["companies"] == [odoo.read_field("res.company", 1, "name")]


def test_margin_by_category_matches_database(odoo, admin):
    name = make_unique_name()
    category = odoo.create("product.category", name=name)
    products = [
        odoo.create_product(categ_id=category, list_price=price, standard_price=cost)
        for price, cost in ((80, 61.5), (15, 3))
    ]
    lines = [
        [0, 0, {"product_id": product, "product_uom_qty": count}]
        for product, count in zip(products, (2, 7), strict=True)
    ]
    odoo("sale.order", "action_confirm", [odoo.create_order(order_line=lines)])
    cost = odoo.select_by_version(
        18,
        "(select (standard_price ->> '1')::numeric from product_product where id = l.product_id)",
        "(select value_float::numeric from ir_property where name = 'standard_price' "
        "and res_id = 'product.product,' || l.product_id)",
    )
    [[expected]] = query_database(
        odoo,
        f"select round(100 * (1 - sum(product_uom_qty * {cost}) / sum(price_subtotal)), 1) from sale_order_line l "
        f"where product_id in {tuple(products)}",
    )
    assert (
        [row[2] for row in admin.odoo_query(**load_documented_query("What is the margin"))["rows"] if row[0] == name]
        == [expected]
        == [45.7]
    )


def test_inactive_customers_match_database(odoo, admin):
    for ages in ((40, 90), (40, 3)):
        customer = odoo.create_partner()
        for days in ages:
            odoo.create_order(
                (), partner_id=customer, state="sale", date_order=f"{get_user_date(odoo) - timedelta(days)} 23:30:00"
            )
    timezone = odoo.read_field("res.users", odoo.uid, "tz")
    last_order_date = f"max(date_order at time zone 'UTC' at time zone '{timezone}')::date"
    expected = f"""select partner_id, {last_order_date} from sale_order where state = 'sale'
        group by 1 having {last_order_date} < date '{get_user_date(odoo)}' - 30"""
    rows = admin.odoo_query(**load_documented_query("Which customers"))["rows"]
    assert_same_rows([[customer[0], day] for customer, day in rows], query_database(odoo, expected))


def test_duplicate_emails_match_database(odoo, admin):
    address = f"{make_unique_name().split()[1]}@example.com"
    odoo.create_partner(email=address)
    odoo.create_partner(email=address.upper())
    expected = f"""select lower(trim(email)), array_agg(id order by id) from res_partner
        where email != '' and id in {tuple(odoo.search_ids("res.partner"))} group by 1 having count(*) > 1"""
    result = admin.odoo_query(**load_documented_query("Which contacts"), format="json")
    assert_same_rows(
        [list(row.values()) for row in json.loads(admin.download_file(result))], query_database(odoo, expected)
    )


def test_average_delivery_days_match_database(odoo, admin):
    order = odoo.create_order()
    odoo("sale.order", "action_confirm", [order])
    admin.odoo_call_method(
        model="stock.picking",
        ids=odoo.read_field("sale.order", order, "picking_ids"),
        method="Validate",
        wizard={"button": "primary"},
    )
    odoo("sale.order", "write", [order], {"date_order": f"{get_user_date(odoo) - timedelta(100)} 08:00:00"})
    expected = """select round(avg(extract(epoch from date_done - o.date_order)) / 86400, 2)
        from stock_picking p join sale_order o on o.id = p.sale_id where p.state = 'done'"""
    [[days]] = admin.odoo_query(**load_documented_query("How many days"))["rows"]
    assert days == pytest.approx(query_database(odoo, expected)[0][0], abs=0.011) and days > 0


def test_uploaded_price_list_joins_with_odoo_prices(odoo, admin):
    codes = [make_unique_name().split()[1].upper() + "X" for _ in range(3)]
    for code in codes[:2]:
        odoo.create_product(default_code=code, list_price=1234.5)
    workbook = openpyxl.Workbook()
    for row in [["Prices from January"], [], ["Code", "Price"], *zip(codes, (1234.5, 1300, 9.9), strict=True)]:
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    arguments = load_documented_query("Where does this price list")
    arguments["tables"][0] |= {"format": "excel", "data": admin.upload_file(content.getvalue())}

    stored_row = query_database(odoo, f"select list_price from product_template where default_code = '{codes[1]}'")[0]
    assert_same_rows(admin.odoo_query(**arguments)["rows"], [[codes[1], 1300, *stored_row], [codes[2], 9.9, None]])


def test_price_increase_is_previewed_applied_and_undone_in_four_calls(odoo, admin):
    category = odoo.create("product.category", name=make_unique_name())
    prices = [round(10.1 + 7.37 * index, 2) for index in range(40)]
    products = odoo(
        "product.template", "create", [{"name": "Lamp", "categ_id": category, "list_price": price} for price in prices]
    )
    price_sql = f"select list_price from product_template where categ_id = {category} order by id"
    raised_prices = [
        price for [price] in query_database(odoo, price_sql.replace("list_price", "round(list_price * 1.05, 2)"))
    ]
    arguments = load_documented_query("first compute them")
    arguments["tables"][0]["domain"] = [["categ_id", "=", category]]
    admin.call_count = 0

    import_arguments = {
        "model": "product.template",
        "format": "csv",
        "key": ["id"],
        "data": admin.odoo_query(**arguments)["file"]["url"],
    }
    preview = admin.data_import(**import_arguments, dry_run=True)["changes"]
    assert [
        (change["id"], change["before"]["list_price"], change["after"]["list_price"]) for change in preview
    ] == list(zip(products, prices, raised_prices, strict=True))
    import_result = admin.data_import(**import_arguments)
    assert [price for [price] in query_database(odoo, price_sql)] == raised_prices
    undo_result = admin.odoo_undo(change=import_result["change"])

    assert [price for [price] in query_database(odoo, price_sql)] == prices and admin.call_count == 4
    assert "price" not in json.dumps([import_result, undo_result])


def test_result_file_uses_requested_name(admin):
    files = [admin.odoo_query(sql="select 1 as n", format="excel", name=name)["file"] for name in ("Q1", "Q1.xlsx")]
    assert [file["name"] for file in files] == ["Q1.xlsx"] * 2
