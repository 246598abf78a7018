"""Searches and reads, especially the cases in which Odoo's own methods return a wrong result without an error."""

import json
import os
import random

import httpx
import pytest

from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import ToolCallError, expect_error

ROME_CONTEXT = {"tz": "Europe/Rome"}


@pytest.fixture(scope="module")
def dated_orders(odoo):
    """A domain and the ids of its four orders, sorted by `date_order` (UTC) and readable by the salesperson."""
    partner = odoo.create_partner()
    times = ("2027-03-01 06:59:59", "2027-03-01 07:00:00", "2027-03-01 09:00:00", "2027-03-01 23:00:00")
    orders = [odoo.create_order((), partner_id=partner, date_order=time, user_id=False) for time in times]
    return [["partner_id", "=", partner]], orders


@pytest.mark.parametrize(
    ("operator", "value", "expected_indexes"),
    [
        (">=", "2027-03-01T09:00:00Z", [2, 3]),
        (">=", "2027-03-01T09:00:00+02:00", [1, 2, 3]),
        ("=", "2027-03-01", [0, 1, 2]),
        ("!=", "2027-03-01", [3]),
        ("<=", "2027-03-01", [0, 1, 2]),
        (">", "2027-03-01", [3]),
        ("<", "2027-03-02", [0, 1, 2]),
        ("in", ["2027-02-01", "2027-03-02"], [3]),
        ("not in", ["2027-02-01", "2027-03-02"], [0, 1, 2]),
    ],
)
def test_datetime_condition_uses_caller_timezone(any_agent, dated_orders, operator, value, expected_indexes):
    partner_domain, orders = dated_orders
    assert any_agent.search_ids(
        "sale.order", [*partner_domain, ["date_order", operator, value]], context=ROME_CONTEXT
    ) == [orders[index] for index in expected_indexes]


def test_naive_datetime_is_ambiguous_unless_utc_or_execute_kw(admin, dated_orders):
    partner_domain, orders = dated_orders
    domain = [*partner_domain, ["date_order", "=", "2027-03-01 09:00:00"]]
    with expect_error("ambiguous", "2027-03-01T09:00:00+01:00", "2027-03-01T09:00:00Z"):
        admin.search_ids("sale.order", domain, context=ROME_CONTEXT)
    assert admin.search_ids("sale.order", domain, context={"tz": "UTC"}) == [orders[2]]
    assert admin.execute_kw("sale.order", "search", domain, context=ROME_CONTEXT) == [orders[2]]


@pytest.mark.parametrize(
    ("condition", "native_condition"),
    [
        (["state", "=", "Sales Order"], ["state", "=", "sale"]),
        (["state", "not in", ["quotation", "SALE"]], ["state", "not in", ["draft", "sale"]]),
        (["state", "ilike", "sales order"], ["state", "=", "sale"]),
        (["state", "in", "sale"], ["state", "=", "sale"]),
        (["partner_id", "=", "gemini furniture"], ["partner_id.name", "=", "Gemini Furniture"]),
        (["partner_id.is_company", "=", "false"], ["partner_id.is_company", "=", False]),
        (["partner_id", "any", [["name", "ilike", "gemini"]]], ["partner_id.name", "ilike", "gemini"]),
        (["order_line", "any", [["product_uom_qty", ">", "4"]]], ["order_line.product_uom_qty", ">", 4]),
        (["id", "=", ["1", 2]], ["id", "in", [1, 2]]),
        (["client_order_ref", "=", None], ["client_order_ref", "=", False]),
    ],
)
def test_condition_matches_same_records_as_native_equivalent(odoo, admin, condition, native_condition):
    odoo.create_order(partner_id=odoo.create_partner(is_company=False))
    assert admin.search_ids("sale.order", [condition]) == sorted(odoo.search_ids("sale.order", native_condition)) != []


def test_not_any_and_negation_return_complement(odoo, admin):
    all_ids = set(odoo.search_ids("sale.order"))
    large_order_ids = set(odoo.search_ids("sale.order", ["order_line.product_uom_qty", ">", 4]))
    assert admin.search_ids("sale.order", [["order_line", "not any", [["product_uom_qty", ">", 4]]]]) == sorted(
        all_ids - large_order_ids
    )
    assert admin.search_ids("sale.order", [["order_line", "any", [["id", "=", 0]]]]) == []
    assert admin.search_ids("sale.order", ["!", "|", ["id", "=", 1], ["id", "=", 2]]) == sorted(all_ids - {1, 2})


def test_unsearchable_or_unsortable_field_is_rejected(any_agent):
    with expect_error("invalid_input", "contact_address"):
        any_agent.search_ids("res.partner", [["contact_address", "=", "nowhere"]])
    with expect_error("invalid_input", "contact_address"):
        any_agent.execute_kw("sale.order", "search", [["partner_id.contact_address", "=", "nowhere"]])
    with expect_error("invalid_input", "sort"):
        any_agent.odoo_search_read(model="res.partner", order="contact_address")


@pytest.mark.parametrize(
    ("model", "order"), [("sale.order", "state"), ("product.template", ""), ("product.product", "")]
)
def test_paging_returns_each_record_once(odoo, admin, model, order):
    ids, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = admin.odoo_search_read(model=model, fields=["id"], order=order, limit=7, offset=page["next_offset"])
        ids += [record["id"] for record in page["records"]]
    assert sorted(ids) == sorted(odoo.search_ids(model))
    assert admin.odoo_search_read(model=model, offset=100_000) == {"records": [], "total": len(ids)}


@pytest.mark.parametrize("model", ["res.partner", "account.move", "product.product", "product.template", "sale.order"])
def test_default_fields_are_compact_and_readable_by_salesperson(odoo, sales, model):
    odoo.create_invoice(invoice_user_id=False)
    records = sales.odoo_search_read(model=model, limit=10)["records"]
    assert 3 <= len(records[0]) <= 18 and len(json.dumps(records)) < 6000
    [full_record] = sales.odoo_read(model=model, ids=[records[0]["id"]])["records"]
    assert records[0].keys() <= full_record.keys() and len(json.dumps(full_record)) < 2500


def test_output_values_are_normalized_by_field_type(odoo, admin):
    italy = odoo.resolve_xml_id("base.it")
    partner = odoo.create_partner(country_id=italy, image_1920=odoo.read_field("res.partner", 1, "image_128"))
    fields = ["email", "is_company", "color", "category_id", "country_id", "parent_id", "image_1920", "parent_id.name"]
    [record] = admin.odoo_read(model="res.partner", ids=[partner], fields=fields)["records"]
    assert len(record.pop("image_1920")) < 20
    assert record == {
        "id": partner,
        "email": None,
        "is_company": False,
        "color": 0,
        "category_id": [],
        "country_id": [italy, "Italy"],
        "parent_id": None,
    }
    assert len(admin.execute_kw("res.partner", "read", [partner], ["image_1920"])[0]["image_1920"]) < 20


def test_empty_search_notes_archived_matches(odoo, any_agent):
    name = make_unique_name()
    partner = odoo.create_partner(name=name, active=False)
    result = any_agent.odoo_search_read(model="res.partner", domain=[["name", "=", name]])
    assert result["records"] == [] and "1 archived" in result["note"]
    assert any_agent.search_ids("res.partner", [["name", "=", name], ["active", "=", False]]) == [partner]
    assert any_agent.odoo_read(model="res.partner", ids=[partner], fields=["name"])["records"][0]["name"] == name


def test_missing_and_unreadable_ids_have_different_errors(odoo, sales):
    for fields in (["id"], ["name"]):
        with expect_error("not_found", "999999"):
            sales.odoo_read(model="res.partner", ids=[1, 999999], fields=fields)
        with expect_error("not_found", "999999"):
            sales.execute_kw("res.partner", "read", [999999], fields)
    with expect_error("access_denied"):
        sales.odoo_read(model="sale.order", ids=[odoo.create_order(user_id=odoo.uid)])


def test_request_count_is_independent_of_record_count(odoo, start_service, proxy, credential_type):
    agent = start_service(credential_type=credential_type, odoo_url=proxy.url)
    nested_fields = ["name", "partner_id.country_id.code", "order_line.product_id.categ_id.name"]
    for fields, expected_count in ((["name", "partner_id"], 1), (nested_fields, odoo.select_by_version(17, 1, 6))):
        for limit in (20, 3, 20):
            proxy.requests.clear()
            records = agent.odoo_search_read(model="sale.order", fields=fields, limit=limit, order="id")["records"]
        assert len(proxy.requests) == expected_count
    assert records[0]["order_line"][0]["product_id"]["categ_id"].keys() == {"id", "name"}


def test_cyclic_path_over_row_limit_is_rejected(odoo, admin):
    order = odoo.create(
        "sale.order", partner_id=1, order_line=[[0, 0, {"name": "x", "display_type": "line_note"}]] * 25
    )
    with expect_error("invalid_input", "rows"):
        admin.odoo_read(model="sale.order", ids=[order], fields=["order_line.order_id." * 3 + "order_line.name"])


def test_oversized_result_is_paged_or_returned_as_file(odoo, start_service):
    agent = start_service(mcp_max_result_bytes=2000)
    first_page = agent.odoo_search_read(model="res.country", fields=["name"], limit=1000)
    assert (
        agent.response_bytes <= 2000 and first_page["next_offset"] == len(first_page["records"]) < first_page["total"]
    )
    raw_page = agent.odoo_execute_kw(model="res.country", method="search_read", args=[[], ["name"]])
    assert raw_page["next_offset"] == len(raw_page["result"])

    partner = odoo.create_partner(street="x" * 3000)
    file_result = agent.odoo_read(model="res.partner", ids=[partner], fields=["street"])
    assert "records" not in file_result
    assert httpx.get(file_result["file"]["url"]).json()["records"] == [{"id": partner, "street": "x" * 3000}]


def test_field_added_after_caching_is_resolved(odoo, admin):
    admin.odoo_search_read(model="res.partner.industry")
    name = make_unique_name("x_field").replace(" ", "_")
    model = odoo.search_ids("ir.model", ["model", "=", "res.partner.industry"])[0]
    odoo.create("ir.model.fields", model_id=model, name=name, ttype="char", field_description="New")
    assert admin.odoo_search_read(model="res.partner.industry", fields=[name])["records"][0][name] is None


def test_discovery_tools_work_without_admin_rights(odoo, get_agent, credential_type):
    sales = get_agent("sales", credential_type)
    identity = sales.odoo_whoami()
    assert (identity["user"]["login"], identity["odoo_version"][:2], identity["policy"]["read_only"]) == (
        "sales",
        str(odoo.version),
        False,
    )
    description = sales.odoo_describe_model(model="sale.order")
    assert description["fields"]["partner_id"]["relation"] == "res.partner"
    assert description["fields"]["state"]["selection"]["sale"] == "Sales Order"
    assert "order_line" in description["fields"] and description["rights"] == ["read", "create", "write"]
    assert description["buttons"]["action_confirm"] == "Confirm" and "sale.report_saleorder" in description["reports"]
    assert len(json.dumps(description)) < 6000
    assert "commitment_date" in sales.odoo_describe_model(model="sale.order", search="delivery")["fields"]
    assert "account.move" in sales.odoo_list_models(search="invoices")["models"]


def assert_sampled_models_are_readable(odoo, agent):
    """Describe, search and read each model of a seeded sample that the user of `agent` may read."""
    success_count, failures = 0, {}
    models = [row["model"] for row in odoo("ir.model", "search_read", [], ["model"], order="model")]
    if (draws := os.environ.get("ODOO_TEST_DRAWS", "80")) != "all":
        generator = random.Random(os.environ.get("ODOO_TEST_SEED", "1"))
        models = generator.sample(models, min(int(draws), len(models)))
    for model in models:
        try:
            if "read" in agent.odoo_describe_model(model=model)["rights"]:
                records = agent.odoo_search_read(model=model, limit=2)["records"]
                if records and records[0]["id"] > 0:  # Some report models have negative ids.
                    agent.odoo_read(model=model, ids=[records[0]["id"]])
                success_count += 1
        except ToolCallError as call_error:
            # Odoo rejects a search on abstract models, and on a few models that only supply data to one view.
            if call_error.error["error"] not in ("forbidden", "rejected"):
                failures[model] = call_error.error["message"][:80]
    assert not failures, json.dumps(failures, indent=0)
    assert success_count > len(models) / 6


def test_administrator_can_describe_search_and_read_a_sample_of_models(odoo, admin):
    assert_sampled_models_are_readable(odoo, admin)


@FIRST_ODOO
def test_salesperson_can_describe_search_and_read_a_sample_of_models(odoo, sales):
    assert_sampled_models_are_readable(odoo, sales)


@pytest.mark.parametrize(
    ("field", "operator", "pattern"),
    [
        ("move_type", "=like", "in%"),
        ("move_type", "=ilike", "%REFUND"),
        ("move_type", "not like", "out_"),
        ("move_type", "like", r"t\_i"),
        ("payment_state", "=like", "paid%"),
    ],
)
def test_pattern_on_selection_matches_same_records_as_odoo(odoo, admin, field, operator, pattern):
    domain = [[field, operator, pattern]]
    assert admin.search_ids("account.move", domain) == sorted(odoo.search_ids("account.move", *domain))


def test_list_serialized_as_string_is_rejected(admin):
    with expect_error("invalid_input", "takes a list"):
        admin.search_ids("sale.order", [["name", "in", "['S00001', 'S00002']"]])


@pytest.mark.parametrize("key", ["warehouse", "warehouse_id"])
def test_warehouse_context_key_scopes_stock_quantity(odoo, admin, key):
    [product] = odoo.search_ids("product.product", ["qty_available", ">", 0], limit=1)
    empty_warehouse = odoo.create("stock.warehouse", name=make_unique_name(), code=make_unique_name()[-5:])
    read_arguments = {"model": "product.product", "ids": [product], "fields": ["qty_available"]}
    assert admin.odoo_read(**read_arguments, context={key: empty_warehouse})["records"][0]["qty_available"] == 0
    for unknown_warehouse in (999999, "Nowhere"):
        with expect_error("invalid_input", "stock.warehouse"):
            admin.odoo_read(**read_arguments, context={key: unknown_warehouse})


def test_display_name_is_searchable_on_every_version(odoo, admin):
    name = make_unique_name("Lamp")
    order = odoo.create_order((), order_line=[[0, 0, {"product_id": (product := odoo.create_product(name=name))}]])
    assert admin.search_ids("product.product", [["display_name", "ilike", name]]) == [product]
    assert admin.search_ids("sale.order", [["order_line.product_id.display_name", "ilike", name]]) == [order]
    assert admin.search_ids("product.product", [["id", "=", product], ["display_name", "not ilike", name]]) == []


def test_to_date_context_key_returns_historical_stock(odoo, admin):
    [product] = odoo.search_ids("product.product", ["qty_available", ">", 0], limit=1)
    read_arguments = {"model": "product.product", "ids": [product], "fields": ["qty_available"]}
    current, historical = (
        admin.odoo_read(**read_arguments, context=context)["records"][0] for context in ({}, {"to_date": "2001-01-01"})
    )
    assert current["qty_available"] > historical["qty_available"]
