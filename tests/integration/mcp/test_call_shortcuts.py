"""Features that reduce tool calls: writes by domain, `fields` on writes, `odoo_find`, record URLs, short results."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import FIRST_ODOO
from tests.support.approvals import run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.service import assert_all_fail, expect_error


def test_write_by_domain_updates_matches_and_checks_expected_count(odoo, admin):
    name = make_unique_name()
    contacts, other_contact = [odoo.create_partner(ref=name) for _ in range(3)], odoo.create_partner()
    write_arguments = {"model": "res.partner", "values": {"city": "Rome"}}
    domain_arguments = {**write_arguments, "domain": [["ref", "=", name]]}

    with expect_error("rejected", "matches 3"):
        admin.odoo_write(**domain_arguments, expect=2)
    with expect_error("not_found"):
        admin.odoo_write(**write_arguments, domain=[["ref", "=", make_unique_name()]])
    assert_all_fail(
        "invalid_input",
        [
            lambda: admin.odoo_write(**write_arguments, domain=[]),
            lambda: admin.odoo_write(**write_arguments, domain="[]", ids=[]),
            lambda: admin.odoo_write(**domain_arguments, ids=[other_contact]),
            lambda: admin.odoo_write(**domain_arguments, fields=["nam"]),
        ],
    )
    assert odoo.count_records("res.partner", ["ref", "=", name], ["city", "=", "Rome"]) == 0

    assert admin.odoo_write(**domain_arguments, expect=3)["ids"] == contacts
    assert [odoo.read_field("res.partner", contact, "city") for contact in (*contacts, other_contact)] == [
        "Rome"
    ] * 3 + [False]


def test_write_with_per_record_values_is_atomic(odoo, admin):
    products, barcode = [odoo.create_product() for _ in range(3)], make_unique_name()
    records = [{"id": product, "list_price": 10.5 * index} for index, product in enumerate(products)]
    result = admin.odoo_write(model="product.product", records=records, fields=["lst_price"])
    assert [record["lst_price"] for record in result["records"]] == [0, 10.5, 21]
    assert [odoo.read_field("product.product", product, "list_price") for product in products] == [0, 10.5, 21]

    duplicate_barcode_records = [
        {"id": product, "barcode": code}
        for product, code in zip(products, (make_unique_name(), barcode, barcode), strict=True)
    ]
    with expect_error("rejected"):
        admin.odoo_write(model="product.product", records=duplicate_barcode_records)
    assert not odoo.read_field("product.product", products[0], "barcode")
    assert_all_fail(
        "invalid_input",
        [
            lambda invalid_records=invalid_records: admin.odoo_write(model="product.product", records=invalid_records)
            for invalid_records in ([{"name": "x"}], records[:1] * 2)
        ],
        "needs an `id`",
    )


@FIRST_ODOO
def test_bulk_archive_needs_one_approval_and_returns_counts(odoo, admin):
    name = make_unique_name()
    contacts = odoo("res.partner", "create", [{"name": name}] * 105)
    write_arguments = {"model": "res.partner", "domain": [["name", "=", name]], "values": {"active": False}}

    result = run_with_approval(admin, lambda: admin.odoo_write(**write_arguments))

    assert result["counts"] == {"ids": 105, "changes": 105} and len(json.dumps(result)) < 1000
    assert json.loads(admin.download_file(result))["ids"] == contacts
    assert odoo.count_records("res.partner", ["name", "=", name], ["active", "=", False]) == 105


def test_create_returns_lines_and_totals_or_requested_fields(odoo, admin):
    product = odoo.create_product(list_price=40)
    values = {
        "partner_id": odoo.create_partner(email="a@b.example"),
        "order_line": [{"product_id": product, "product_uom_qty": 3}],
    }
    [order] = admin.odoo_create(model="sale.order", values=values)["records"]
    [line] = order["order_line"]
    assert (line["product_id"][0], line["price_unit"], line["price_subtotal"], order["amount_total"]) == (
        product,
        40,
        120,
        120,
    )

    [projected_order] = admin.odoo_create(model="sale.order", values=values, fields=["partner_id.email"])["records"]
    assert (
        projected_order.keys() == {"id", "partner_id", "url"}
        and projected_order["partner_id"]["email"] == "a@b.example"
    )
    confirm_result = admin.odoo_call_method(
        model="sale.order", ids=[order["id"]], method="Confirm", fields=["picking_ids.origin"]
    )
    assert [picking["origin"] for picking in confirm_result["records"][0]["picking_ids"]] == [order["display_name"]]


def test_find_matches_records_across_models(odoo, admin, sales, start_with_rules):
    order = odoo.create_order(user_id=odoo.uid)
    odoo("sale.order", "action_confirm", [order])
    [delivery] = odoo.read_field("sale.order", order, "picking_ids")
    numbers = [odoo.read_field("sale.order", order, "name"), odoo.read_field("stock.picking", delivery, "name").lower()]

    result = admin.odoo_find(text=[*numbers, "No such thing"])
    assert [(match["model"], match["id"]) for match in result["matches"]] == [
        ("sale.order", order),
        ("stock.picking", delivery),
    ]
    assert (result["matches"][0]["state"], result["matches"][0]["company"]) == (
        "sale",
        odoo.read_field("sale.order", order, "company_id")[1],
    )
    assert "No such thing" in result["note"]
    for restricted_agent in (sales, start_with_rules('deny = ["sale.order"]')):
        assert restricted_agent.odoo_find(text=numbers[0])["matches"] == []

    name = make_unique_name("100%_Cotton")
    product, contact = (
        odoo.create_product(name=f"{name} shirt", default_code=name[-8:]),
        odoo.create_partner(name=f"{name} Ltd"),
    )
    assert [match["id"] for match in admin.odoo_find(text=name)["matches"]] == [contact, product]
    assert [match["id"] for match in admin.odoo_find(text=name[-8:])["matches"]] == [product]
    assert admin.odoo_find(text=name.replace("Cotton", "%"))["matches"] == []
    assert "More records match" in admin.odoo_find(text="e")["note"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_record_url_opens_form_after_login(odoo, sales):
    name = make_unique_name("Harbour")
    [lead] = sales.odoo_create(model="crm.lead", values={"name": name})["records"]
    url = odoo.url + lead["url"][lead["url"].index("/", len("https://")) :]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.goto(url)
        page.fill("input[name=login]", "sales")
        page.fill("input[name=password]", "sales")
        page.press("input[name=password]", "Enter")
        page.locator(".o_control_panel").get_by_text(name).first.wait_for(timeout=120_000)
        browser.close()


def test_record_url_uses_web_base_url(odoo, start_service):
    with odoo.override_values(
        "ir.config_parameter", odoo.read_config_parameter("web.base.url")[0]["id"], value="https://erp.example.com"
    ):
        result = start_service(user="sales", credential_type="key").odoo_create(
            model="res.partner", values={"name": make_unique_name()}
        )
    assert result["records"][0]["url"].startswith("https://erp.example.com/")


def test_wizard_lists_choices_of_small_relation(odoo, admin):
    result = admin.odoo_call_method(model="account.move", ids=[odoo.create_invoice()], method="action_register_payment")
    payment_journals = odoo.search_ids(
        "account.journal", ["type", "in", ["bank", "cash", "credit"]], ["company_id", "=", 1]
    )
    choices = [choice for choice, _ in result["wizard"]["fields"]["journal_id"]["choices"]]
    assert choices and set(choices) <= set(payment_journals)


def test_unknown_button_error_is_short(odoo, admin):
    with expect_error("invalid_input", "odoo_describe_model") as error:
        admin.odoo_call_method(model="account.move", ids=[odoo.create_invoice()], method="frobnicate")
    assert len(error["message"]) < 300
