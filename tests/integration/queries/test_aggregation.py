"""Grouping, aggregate functions and currency handling of `odoo_aggregate`."""

from datetime import date

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error


def test_amounts_are_aggregated_per_currency(odoo, admin):
    euro, partner = odoo.resolve_xml_id("base.EUR"), odoo.create_partner()
    odoo("res.currency", "write", [euro], {"active": True})
    invoices = [odoo.create_invoice(partner_id=partner), odoo.create_invoice(partner_id=partner, currency_id=euro)]
    arguments = {"model": "account.move", "domain": [["id", "in", invoices]]}

    result = admin.odoo_aggregate(**arguments, group_by=["partner_id"], aggregates=["amount_untaxed:sum"])
    assert [(group["currency"], group["amount_untaxed:sum"]) for group in result["groups"]] == [
        ("EUR", 100),
        ("USD", 100),
    ]
    assert result["companies"] == [odoo.read_field("account.move", invoices[0], "company_id")[1]]

    [total] = admin.odoo_aggregate(**arguments, aggregates=["amount_total_signed"])["groups"]
    signed_total = sum(odoo.read_field("account.move", invoice, "amount_total_signed") for invoice in invoices)
    assert total == {"amount_total_signed:sum": pytest.approx(signed_total), "count": 2, "currency": "USD"}

    lines = admin.odoo_aggregate(
        model="account.move.line", domain=[["move_id", "in", invoices]], aggregates=["price_unit:max"]
    )
    assert [group["records_currency"] for group in lines["groups"]] == ["EUR", "USD"]


def test_company_currency_amounts_are_aggregated_per_currency(odoo, admin, start_service):
    company = odoo.create(
        "res.company", name=f"Rome {odoo.create_partner()}", currency_id=odoo.resolve_xml_id("base.EUR")
    )
    leads = [
        odoo.create("crm.lead", name="x", company_id=company_id, expected_revenue=10, team_id=False)
        for company_id in (1, company)
    ]
    try:
        result = start_service().odoo_aggregate(
            model="crm.lead", domain=[["id", "in", leads]], aggregates=["expected_revenue"]
        )
    finally:
        odoo("crm.lead", "unlink", leads)
    assert [(group["currency"], group["expected_revenue:sum"]) for group in result["groups"]] == [
        ("EUR", 10),
        ("USD", 10),
    ]
    assert len(result["companies"]) == 2


@pytest.mark.parametrize(
    ("period", "tz", "expected"),
    [
        ("day", "Europe/Rome", [("2027-03-31", 1), ("2027-04-01", 2)]),
        ("month", "Europe/Rome", [("2027-03", 1), ("2027-04", 2)]),
        ("month", "UTC", [("2027-03", 2), ("2027-04", 1)]),
        ("quarter", "America/New_York", [("2027-Q1", 2), ("2027-Q2", 1)]),
        ("year", "Europe/Rome", [("2027", 3)]),
    ],
)
def test_date_groups_use_caller_timezone(odoo, any_agent, period, tz, expected):
    times = ("2027-03-31 21:00:00", "2027-03-31 22:30:00", "2027-04-01 12:00:00")
    orders = [odoo.create_order((), date_order=time, user_id=False) for time in times]
    key = f"date_order:{period}"
    domain = [["id", "in", orders], ["date_order", ">=", "2020-01-01"]]
    result = any_agent.odoo_aggregate(model="sale.order", domain=domain, group_by=[key], context={"tz": tz})
    assert [(group[key], group["count"]) for group in result["groups"]] == expected


def test_multiple_measures_with_order_and_paging(odoo, admin):
    ids = [odoo.create_partner(city=city, color=color) for city, color in [("A", 1), ("B", 2), ("B", 6), (False, 3)]]
    query = {"model": "res.partner", "domain": [["id", "in", ids]], "group_by": "city"}
    measures = ["color:sum", "color:avg", "max(color)", "color:count_distinct"]
    first_page = admin.odoo_aggregate(**query, aggregates=measures, order="count desc", limit=1)
    assert first_page["groups"] == [
        {"city": "B", "color:sum": 8, "color:avg": 4, "color:max": 6, "color:count_distinct": 2, "count": 2}
    ]
    second_page = admin.odoo_aggregate(**query, order="count desc", offset=first_page["next_offset"])
    assert (
        second_page["groups"] == [{"city": "A", "count": 1}, {"city": None, "count": 1}]
        and "next_offset" not in second_page
    )


def test_sum_over_no_records_is_zero(admin):
    result = admin.odoo_aggregate(model="sale.order", domain=[["id", "=", 0]], aggregates=["amount_total"])
    assert result == {"groups": [{"amount_total:sum": 0, "count": 0}], "companies": []}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"aggregates": ["amount_total:month"]}, '"group_by": ["date_order:month"]'),
        ({"group_by": ["amount_total:month"]}, "date_order:month"),
        ({"aggregates": ["name:sum"]}, "number"),
        ({"aggregates": ["amount_total:median"]}, "avg"),
        ({"group_by": ["date_order:fortnight"]}, "week"),
        ({"group_by": ["type_name"]}, "stored"),
        ({"group_by": ["state"], "order": "name"}, "state"),
    ],
)
def test_invalid_specification_error_has_hint(admin, arguments, expected_text):
    with expect_error("invalid_input", expected_text):
        admin.odoo_aggregate(model="sale.order", **arguments)


@pytest.mark.parametrize(
    ("min_version", "arguments", "expected_text"),
    [
        (17, {"group_by": ["date_order:year"], "aggregates": ["date_order:max"]}, "Leave out date_order:max"),
        (19, {"group_by": ["partner_id.country_id"]}, "own fields"),
    ],
)
def test_version_dependent_grouping_is_rejected_on_older_odoo(odoo, admin, min_version, arguments, expected_text):
    if odoo.version >= min_version:
        groups = admin.odoo_aggregate(model="sale.order", **arguments)["groups"]
        assert sum(group["count"] for group in groups) == odoo.count_records("sale.order")
    else:
        with expect_error("invalid_input", expected_text):
            admin.odoo_aggregate(model="sale.order", **arguments)


def test_float_measure_has_no_currency_label(admin):
    result = admin.odoo_aggregate(model="account.invoice.report", aggregates=["price_subtotal"])
    assert result["groups"] and all("currency" not in group for group in result["groups"])
    assert "may have converted" in result["note"]


def test_default_function_is_field_aggregator(odoo, admin):
    name = make_unique_name()
    for probability in (10, 30):
        odoo.create("crm.lead", name=name, probability=probability)
    [group] = admin.odoo_aggregate(model="crm.lead", domain=[["name", "=", name]], aggregates=["probability"])["groups"]
    assert group == {"probability:avg": 20, "count": 2}

    quant_arguments = {"model": "stock.quant", "domain": [["company_id", "=", 1]]}
    [group] = admin.odoo_aggregate(**quant_arguments, group_by=["company_id"], aggregates=["value:sum"])["groups"]
    quants = odoo("stock.quant", "search_read", [["company_id", "=", 1]], ["value"])
    assert group["value:sum"] == pytest.approx(sum(quant["value"] for quant in quants))


@pytest.fixture
def purchase_domain(odoo):
    """A `purchase.report` domain for one product that was ordered as 1 unit at 100 and as 9 units at 10."""
    product, vendor = odoo.create_product(), odoo.create_partner()
    for quantity, price in ((1, 100), (9, 10)):
        line = {"product_id": product, "product_qty": quantity, "price_unit": price}
        odoo.create("purchase.order", partner_id=vendor, order_line=[[0, 0, line]])
    return [["product_id", "=", product]]


def test_average_matches_odoo_read_group(odoo, admin, purchase_domain):
    measures = ["price_average:max", "price_average:avg"]
    [native_group] = odoo("purchase.report", "read_group", purchase_domain, ["price_average:avg"], [])
    [group] = admin.odoo_aggregate(model="purchase.report", domain=purchase_domain, aggregates=measures)["groups"]
    assert [group[measure] for measure in measures] == [100, native_group["price_average"]]


def test_purchase_price_average_is_weighted_by_quantity(odoo, admin, purchase_domain):
    if odoo.version < 17:
        pytest.skip("needs the weighted `price_average` of Odoo 17")
    result = admin.odoo_aggregate(model="purchase.report", domain=purchase_domain, aggregates=["price_average:avg"])
    assert [group["price_average:avg"] for group in result["groups"]] == [19]


def test_overlapping_groups_include_deduplicated_totals(odoo, admin):
    if odoo.version < 16:
        pytest.skip("Odoo 14 can't group by tags")
    name, tags = make_unique_name(), [odoo.create("crm.tag", name=make_unique_name()) for _ in range(2)]
    odoo.create("crm.lead", name=name, tag_ids=[[6, 0, tags]], expected_revenue=50)
    result = admin.odoo_aggregate(
        model="crm.lead", domain=[["name", "=", name]], group_by=["tag_ids"], aggregates=["expected_revenue"]
    )
    assert [group["expected_revenue:sum"] for group in result["groups"]] == [50, 50] and "overlap" in result["note"]
    assert [(total["expected_revenue:sum"], total["count"]) for total in result["totals"]] == [(50, 1)]


def test_week_grouping_notes_first_weekday(admin):
    result = admin.odoo_aggregate(model="sale.order", group_by=["date_order:week"])
    [day] = {f"{date.fromisoformat(group['date_order:week']):%A}" for group in result["groups"]}
    assert f"which is a {day}" in result["note"]
