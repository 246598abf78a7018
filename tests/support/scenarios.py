"""Twelve end-to-end scenarios. Each creates its records in Odoo, calls the tools, and checks the result in Odoo."""

import io
import subprocess
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import openpyxl

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

CUSTOMER_INVOICES = [["state", "=", "posted"], ["move_type", "in", ["out_invoice", "out_refund"]]]
PRIMARY_BUTTON = {"button": "primary"}


class Scenario(NamedTuple):
    """`run(agent, odoo)` must take at most `max_calls` tool calls, with an agent that acts as `user`."""

    title: str
    max_calls: int
    user: str
    run: Callable


SCENARIOS = []


def register_scenario(title, max_calls, user="admin"):
    """Return a decorator that adds a function to `SCENARIOS`."""

    def register_function(run):
        SCENARIOS.append(Scenario(title, max_calls, user, run))
        return run

    return register_function


def get_user_date(odoo):
    """Return today's date in the administrator's timezone."""
    return datetime.now(ZoneInfo(odoo.read_field("res.users", odoo.uid, "tz"))).date()


def extract_pdf_text(pdf):
    """Return the text of the first page by OCR, because some wkhtmltopdf builds write no text layer."""
    page = subprocess.run(["pdftoppm", "-r", "130", "-gray", "-singlefile"], input=pdf, capture_output=True, check=True)
    ocr_command = ["env", "OMP_THREAD_LIMIT=1", "tesseract", "-", "-"]
    return subprocess.run(ocr_command, input=page.stdout, capture_output=True, check=True).stdout.decode()


@register_scenario("1. Top 5 customers by revenue, net of refunds", 1)
def check_top_customers(agent, odoo):
    measure = "amount_untaxed_signed:sum"
    result = agent.odoo_aggregate(
        model="account.move",
        domain=CUSTOMER_INVOICES,
        group_by=["commercial_partner_id"],
        aggregates=[measure],
        order=f"{measure} desc",
        limit=5,
    )
    totals = defaultdict(float)
    moves = odoo(
        "account.move",
        "search_read",
        CUSTOMER_INVOICES,
        ["commercial_partner_id", "amount_untaxed_signed", "company_id"],
    )
    for move in moves:
        totals[move["commercial_partner_id"][0]] += move["amount_untaxed_signed"]
    assert [round(group[measure], 2) for group in result["groups"]] == sorted(
        (round(total, 2) for total in totals.values()), reverse=True
    )[:5]
    assert result["companies"] == sorted({move["company_id"][1] for move in moves})
    assert {group["currency"] for group in result["groups"]} == {"USD"}


@register_scenario("2. Overdue invoices with email and phone", 1)
def check_overdue_invoices(agent, odoo):
    open_invoices = [["move_type", "=", "out_invoice"], ["state", "=", "posted"], ["amount_residual", ">", 0]]
    result = agent.odoo_search_read(
        model="account.move",
        domain=[*open_invoices, ["invoice_date_due", "<", "today"]],
        fields=[
            "name",
            "invoice_date_due",
            "amount_residual",
            "partner_id.name",
            "partner_id.email",
            "partner_id.phone",
        ],
    )
    expected = odoo.search_ids(
        "account.move", *open_invoices, ["invoice_date_due", "<", str(get_user_date(odoo))], order="id desc"
    )
    assert [record["id"] for record in result["records"]] == expected != []
    for record in result["records"]:
        assert record["partner_id"]["email"] == (
            odoo.read_field("res.partner", record["partner_id"]["id"], "email") or None
        )


@register_scenario("3. An order with its lines", 1)
def check_order_with_lines(agent, odoo):
    order = odoo.resolve_xml_id("sale.sale_order_1")
    fields = ["name", "partner_id", "amount_total", "order_line.product_id", "order_line.product_uom_qty"]
    [record] = agent.odoo_read(model="sale.order", ids=[order], fields=fields)["records"]
    lines = odoo(
        "sale.order.line", "read", odoo.read_field("sale.order", order, "order_line"), ["product_id", "product_uom_qty"]
    )
    assert record["order_line"] == lines != []


def build_step(tool, step_name="", /, **arguments):
    """Return a step for `odoo_batch`."""
    return {"tool": tool, "arguments": arguments, **({"name": step_name} if step_name else {})}


def build_button_step(model, ids, method, name="", **arguments):
    """Return an `odoo_call_method` step for `odoo_batch`."""
    return build_step("odoo_call_method", name, model=model, ids=ids, method=method, **arguments)


def build_quote_to_payment_steps(customer, product):
    """Return the steps that create, confirm, deliver, invoice and pay a sales order."""
    values = {"partner_id": customer, "order_line": [{"product_id": product, "product_uom_qty": 2}]}
    return [
        build_step("odoo_create", "order", model="sale.order", values=values),
        build_button_step("sale.order", "$order", "Confirm"),
        build_button_step("stock.picking", "$order.picking_ids", "Validate", wizard=PRIMARY_BUTTON),
        build_button_step("sale.order", "$order", "Create Invoice", "invoicing", wizard=PRIMARY_BUTTON),
        build_button_step("account.move", "$invoicing.created", "action_post"),
        build_button_step("account.move", "$invoicing.created", "action_register_payment", wizard=PRIMARY_BUTTON),
    ]


@register_scenario("4. Quote, confirm, deliver, invoice, post, pay", 1)
def check_quote_to_cash(agent, odoo):
    customer, product = make_unique_name("Harbour Traders"), make_unique_name("Brass Lamp")
    odoo.create_partner(name=customer)
    odoo.create_product(name=product, list_price=4321)

    create_result, *_, payment_result = agent.odoo_batch(steps=build_quote_to_payment_steps(customer, product))["steps"]

    [order] = odoo("sale.order", "read", create_result["ids"], ["picking_ids", "invoice_ids"])
    [picking], [invoice] = order["picking_ids"], order["invoice_ids"]
    assert odoo.read_field("stock.picking", picking, "state") == "done"
    assert odoo.read_field("account.move", invoice, "payment_state") == "paid"
    assert payment_result["records"][0]["payment_state"] == "paid"
    [payment] = odoo("account.payment", "search_read", [["partner_id.name", "=", customer]], ["amount"])
    assert payment == {"id": payment_result["created"]["account.payment"][0]["id"], "amount": 8642}


@register_scenario("5. An invoice as a PDF", 1)
def check_invoice_pdf(agent, odoo):
    invoice = odoo.create_invoice(8642, partner_id=odoo.create_partner(name=make_unique_name("Harbour Traders")))
    pdf = agent.download_file(agent.report_generator(report_name="account.report_invoice", ids=[invoice], format="pdf"))
    text = extract_pdf_text(pdf)
    assert "Harbour Traders" in text and "8,642.00" in text
    assert not odoo.read_field("account.move", invoice, "is_move_sent")


@register_scenario("6. All contacts to Excel", 1)
def check_excel_export(agent, odoo):
    result = agent.data_export(model="res.partner", format="excel")
    header, *rows = openpyxl.load_workbook(io.BytesIO(agent.download_file(result))).active.values
    expected = odoo("res.partner", "search_read", [], ["email"], order="id")
    assert [(row[0], row[header.index("email")]) for row in rows] == [
        (row["id"], row["email"] or None) for row in expected
    ]


@register_scenario("7. Import a CSV with a bad row, then corrected", 2)
def check_corrected_import(agent, odoo):
    name = make_unique_name("Imported")
    rows = [f"{name} {number};{'Itlay' if number == 13 else 'Italy'}" for number in range(20)]
    data = "\n".join(["Name;Country", *rows])
    with expect_error("invalid_input", "Italy") as error:
        agent.data_import(model="res.partner", format="csv", data=data)
    assert [(row["row"], row["column"]) for row in error["rows"]] == [(15, "Country")]
    assert odoo.count_records("res.partner", ["name", "like", name]) == 0
    assert agent.data_import(model="res.partner", format="csv", data=data.replace("Itlay", "Italy"))["created"] == 20
    assert odoo.count_records("res.partner", ["name", "like", name], ["country_id.code", "=", "IT"]) == 20


@register_scenario("8. A note on a lead, and a call for tomorrow", 1)
def check_note_and_activity(agent, odoo):
    lead = odoo.create("crm.lead", name=make_unique_name())
    steps = [
        build_step("odoo_post_message", model="crm.lead", id=lead, body="Wants a **discount**"),
        build_step(
            "odoo_schedule_activity",
            model="crm.lead",
            id=lead,
            summary="Ring back",
            activity_type="Call",
            due="tomorrow",
        ),
    ]
    note, _ = agent.odoo_batch(steps=steps)["steps"]
    assert "<strong>discount</strong>" in odoo.read_field("mail.message", note["id"], "body")
    [activity] = odoo(
        "mail.activity",
        "read",
        odoo.read_field("crm.lead", lead, "activity_ids"),
        ["user_id", "date_deadline", "activity_type_id"],
    )
    assert (activity["user_id"][0], activity["activity_type_id"][1]) == (odoo.uid, "Call")
    assert activity["date_deadline"] == str(get_user_date(odoo) + timedelta(1))


@register_scenario("9. Attach a text file and read it back", 1)
def check_attachment_round_trip(agent, odoo):
    partner = odoo.create_partner()
    steps = [
        build_step(
            "odoo_attach_file", "notes", model="res.partner", id=partner, name="notes.txt", text="Grüße\nfrom Forlì"
        ),
        build_step("odoo_read_file", attachment_id="$notes"),
    ]
    attach_result, read_result = agent.odoo_batch(steps=steps)["steps"]
    assert read_result["text"] == "Grüße\nfrom Forlì"
    assert odoo.search_ids("ir.attachment", ["res_model", "=", "res.partner"], ["res_id", "=", partner]) == [
        attach_result["id"]
    ]


@register_scenario("10. Orders of one day in Rome's time", 1)
def check_date_filter_in_timezone(agent, odoo):
    partner = odoo.create_partner()
    times = ("2031-07-14 21:59:59", "2031-07-14 22:00:00", "2031-07-15 21:59:59", "2031-07-15 22:00:00")
    orders = [odoo.create_order((), partner_id=partner, date_order=time) for time in times]
    result = agent.odoo_search_read(
        model="sale.order",
        domain=[["partner_id", "=", partner], ["date_order", "=", "2031-07-15"]],
        fields=["name", "date_order"],
        context={"tz": "Europe/Rome"},
    )
    assert {record["id"]: record["date_order"] for record in result["records"]} == {
        orders[1]: "2031-07-15T00:00:00+02:00",
        orders[2]: "2031-07-15T23:59:59+02:00",
    }


@register_scenario("11. Pipeline by stage", 1)
def check_pipeline_totals(agent, odoo):
    domain = [["type", "=", "opportunity"]]
    result = agent.odoo_aggregate(
        model="crm.lead", domain=domain, group_by=["stage_id"], aggregates=["expected_revenue"]
    )
    totals = defaultdict(float)
    for lead in odoo("crm.lead", "search_read", domain, ["stage_id", "expected_revenue"]):
        totals[lead["stage_id"][0]] += lead["expected_revenue"]
    assert {group["stage_id"][0]: group["expected_revenue:sum"] for group in result["groups"]} == totals


@register_scenario("12. As a salesperson: my models, and a contact", 1, user="sales")
def check_salesperson_access(agent, odoo):
    partner = odoo.resolve_xml_id("base.res_partner_12")
    steps = [build_step("odoo_list_models"), build_step("odoo_read", model="res.partner", ids=[partner])]
    list_result, read_result = agent.odoo_batch(steps=steps)["steps"]
    models, [contact] = list_result["models"], read_result["records"]
    assert {"res.partner", "sale.order", "crm.lead"} <= models.keys()
    assert "purchase.order" not in models
    assert contact["email"] == odoo.read_field("res.partner", partner, "email")
