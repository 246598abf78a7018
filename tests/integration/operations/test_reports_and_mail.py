"""Buttons that render reports or send mail, and the delivery status in their results."""

from email import message_from_bytes

import pytest
from aiosmtpd.controller import Controller

from tests.support.odoo import OdooRpcError, make_unique_name
from tests.support.scenarios import PRIMARY_BUTTON, build_step, extract_pdf_text
from tests.support.service import expect_error, find_free_port


class RecordingSmtpHandler:
    """An aiosmtpd handler that records the messages it receives."""

    def __init__(self):
        self.received, self.port = [], find_free_port()

    async def handle_DATA(self, _server, _session, envelope):
        self.received.append((envelope.rcpt_tos, message_from_bytes(envelope.content)))
        return "250 OK"

    def get_messages_to(self, address):
        return [message for recipients, message in self.received if address in recipients]


@pytest.fixture(params=["up", "down"])
def smtp(request, odoo):
    server = RecordingSmtpHandler()
    server.is_up = request.param == "up"
    mail_server_id = odoo.create(
        "ir.mail_server", name="Test", smtp_host="127.0.0.1", smtp_port=server.port, sequence=1
    )
    if server.is_up:
        controller = Controller(server, hostname="127.0.0.1", port=server.port)
        controller.start()
    yield server
    odoo("ir.mail_server", "unlink", [mail_server_id])
    if server.is_up:
        controller.stop()


@pytest.fixture
def customer(odoo):
    address = f"{make_unique_name().split()[1]}@example.com"
    return odoo.create_partner(email=address), address


def test_quotation_email_reports_recipients_and_delivery_status(odoo, admin, smtp, customer):
    contact, address = customer
    order = odoo.create_order(partner_id=contact)

    result = admin.odoo_call_method(
        model="sale.order", ids=[order], method="action_quotation_send", wizard=PRIMARY_BUTTON
    )

    [mail], number = result["mail"], odoo.read_field("sale.order", order, "name")
    [recipient] = [entry for entry in mail["to"] if entry.get("email") == address]
    assert number in mail["subject"] and number in mail["attachments"][0] and "@" in mail["from"]
    assert mail["status"] == recipient["status"] == ("sent" if smtp.is_up else "failed")
    assert ("NOT sent" in result.get("note", "")) is not smtp.is_up
    assert [message["subject"] for message in smtp.get_messages_to(address)] == (
        [mail["subject"]] if smtp.is_up else []
    )
    assert result["answered"] == "mail.compose.message"


def test_message_is_sent_with_subject_and_pdf_attachment(odoo, admin, smtp, customer):
    contact, address = customer
    invoice = odoo.create_invoice(partner_id=contact)
    steps = [
        build_step("report_generator", "pdf", report_name="account.report_invoice", ids=[invoice], format="pdf"),
        build_step(
            "odoo_post_message",
            model="account.move",
            id=invoice,
            body="Please pay",
            subject="Reminder",
            to=address,
            attachments="$pdf.file",
        ),
    ]
    report_result, message_result = admin.odoo_batch(steps=steps)["steps"]

    assert [(mail["status"], mail["attachments"]) for mail in message_result["mail"]] == [
        ("sent" if smtp.is_up else "failed", [report_result["file"]["name"]])
    ]
    for message in smtp.get_messages_to(address):
        assert message["subject"] == "Reminder"
        assert admin.download_file(report_result) in [part.get_payload(decode=True) for part in message.walk()]
    assert len(smtp.get_messages_to(address)) == smtp.is_up


def test_colleague_is_notified_by_to_parameter_but_not_by_mention(odoo, admin):
    lead = odoo.create("crm.lead", name=make_unique_name())
    colleague = odoo.read_field("res.users", odoo.resolve_xml_id("base.user_demo"), "partner_id")[0]
    message_arguments = {"model": "crm.lead", "id": lead, "body": "@Marc Demo please call"}
    assert "notifies nobody" in admin.odoo_post_message(**message_arguments)["note"]

    for name in ("Marc Demo", "demo", colleague):
        message_result = admin.odoo_post_message(**message_arguments, to=[name])
        assert [contact[0] for contact in message_result["notified"]] == [colleague] and "Marc Demo" in message_result[
            "mail"
        ][0]["to"][0]["name"]
        assert (
            odoo.count_records(
                "mail.notification", ["mail_message_id", "=", message_result["id"]], ["res_partner_id", "=", colleague]
            )
            == 1
        )
    with expect_error("not_found"):
        admin.odoo_post_message(**message_arguments, to=["Nobody Atall"])


def test_message_attachment_is_not_imported_as_e_invoice(odoo, admin):
    bill = odoo.create("account.move", move_type="in_invoice")
    xml = b"""<?xml version="1.0"?><Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
        xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
        <cbc:UBLVersionID>2.1</cbc:UBLVersionID><cbc:ID>LOADED</cbc:ID></Invoice>"""
    admin.odoo_post_message(
        model="account.move", id=bill, body="See this", attachments=[admin.upload_file(xml, "bill.xml")]
    )
    assert not odoo.read_field("account.move", bill, "ref")


def test_execute_kw_message_post_preserves_html(odoo, get_agent, credential_type):
    contact = odoo.create_partner()
    get_agent(credential_type=credential_type).execute_kw(
        "res.partner", "message_post", [contact], body="<p>Call <b>now</b></p>"
    )
    assert (
        odoo.count_records(
            "mail.message", ["model", "=", "res.partner"], ["res_id", "=", contact], ["body", "like", "<b>now</b>"]
        )
        == 1
    )


@pytest.mark.parametrize("format_name", ["pdf", "html"])
def test_report_renders_in_another_language_and_company(odoo, get_agent, format_name):
    italian_agent = get_agent("italian")
    user = odoo.search_ids("res.users", ["login", "=", "italian"])[0]
    company = odoo.create("res.company", name=make_unique_name("Company"))
    odoo("res.users", "write", [user], {"company_ids": [[4, company]]})
    try:
        order = odoo(
            "sale.order",
            "create",
            {"partner_id": odoo.create_partner(name="Harbour Traders"), "company_id": company, "user_id": user},
            context={"allowed_company_ids": [company]},
        )
        content = italian_agent.download_file(
            italian_agent.report_generator(report_name="sale.report_saleorder", ids=[order], format=format_name)
        )
    finally:
        odoo("res.users", "write", [user], {"company_ids": [[3, company]]})
    assert "Harbour Traders" in (extract_pdf_text(content) if format_name == "pdf" else content.decode())


@pytest.mark.parametrize("format_name", ["pdf", "html"])
def test_report_failure_returns_odoo_error_message(odoo, admin, format_name):
    name = f"test.failing_{make_unique_name().split()[1]}"
    arch = (
        f"""<t t-name="{name}"><t t-set="x" t-value="docs.env['account.move'].browse(docs.ids).action_post()"/></t>"""
    )
    view = odoo.create("ir.ui.view", name=name, key=name, type="qweb", arch=arch)
    report = odoo.create("ir.actions.report", name=name, model="account.move", report_name=name, report_type="qweb-pdf")
    odoo.create("ir.model.data", module="test", name=name.partition(".")[2], model="ir.ui.view", res_id=view)
    empty_invoice = odoo.create("account.move", move_type="out_invoice", partner_id=odoo.create_partner())
    try:
        with pytest.raises(OdooRpcError) as exception_info:
            odoo("account.move", "action_post", [empty_invoice])
        with expect_error("rejected", str(exception_info.value).strip()[:25]):
            admin.report_generator(report_name=name, ids=[empty_invoice], format=format_name)
    finally:
        odoo("ir.actions.report", "unlink", [report])


def test_product_labels_use_wizard_values(odoo, admin, get_agent):
    if odoo.version < 16:
        pytest.skip("before Odoo 16, product labels have no wizard")
    product = odoo.create_product(name="Brass Lamp", list_price=77)
    print_arguments = {"model": "product.product", "ids": [product], "method": "Print Labels"}
    wizard = {**PRIMARY_BUTTON, "values": {"print_format": "2x7xprice", "custom_quantity": 3}}

    assert (
        extract_pdf_text(admin.download_file(admin.odoo_call_method(**print_arguments, wizard=wizard))).count(
            "Brass Lamp"
        )
        == 3
    )
    with expect_error("invalid_input", "password"):
        get_agent(credential_type="key").odoo_call_method(**print_arguments, wizard=wizard)


def test_print_button_and_print_menu_return_file(odoo, get_agent, credential_type):
    agent = get_agent(credential_type=credential_type)
    order = odoo.create("purchase.order", partner_id=odoo.create_partner(name="Harbour Traders"))
    for method in ("Purchase Order", "print_quotation"):
        assert "Harbour Traders" in extract_pdf_text(
            agent.download_file(agent.odoo_call_method(model="purchase.order", ids=[order], method=method))
        )


def test_replenishment_reports_created_purchase_order(odoo, admin):
    vendor = odoo.create_partner()
    storable = {"is_storable": True} if odoo.version >= 18 else {"type": "product"}
    seller = {odoo.select_by_version(16, "partner_id", "name"): vendor, "price": 5}
    product = odoo.create_product(
        **storable,
        seller_ids=[[0, 0, seller]],
        route_ids=[[4, odoo.resolve_xml_id("purchase_stock.route_warehouse0_buy")]],
    )
    orderpoint = odoo.create(
        "stock.warehouse.orderpoint", product_id=product, product_min_qty=5, product_max_qty=9, trigger="manual"
    )

    result = admin.odoo_call_method(model="stock.warehouse.orderpoint", ids=[orderpoint], method="action_replenish")

    [order] = odoo("purchase.order", "search_read", [["partner_id", "=", vendor]], ["name"])
    assert [document["id"] for document in result["created"]["purchase.order"]] == [order["id"]]
    assert order["name"] in result["result"]["message"] and "%s" not in result["result"]["message"]


def test_first_delivery_skips_sms_prompt_without_changing_company(odoo, admin):
    setting = odoo.find_field_name("res.company", "stock_text_confirmation", "stock_move_sms_validation")
    order = odoo.create_order(partner_id=odoo.create_partner(phone="+32470123456"))
    odoo("sale.order", "action_confirm", [order])
    [delivery] = odoo.read_field("sale.order", order, "picking_ids")
    validate_arguments = {"model": "stock.picking", "ids": [delivery], "method": "Validate"}
    odoo(
        "stock.move",
        "write",
        odoo.search_ids("stock.move", ["picking_id", "=", delivery]),
        {odoo.select_by_version(17, "quantity", "quantity_done"): 2},
    )

    with odoo.override_values("res.company", 1, **{setting: True, "has_received_warning_stock_sms": False}):
        pending_result = admin.odoo_call_method(**validate_arguments, context={"skip_sms": False})
        assert pending_result["wizard"]["model"] == "confirm.stock.sms"
        admin.odoo_call_method(**validate_arguments, wizard={"button": "primary"})
        assert odoo.read_field("res.company", 1, setting) and not odoo.read_field(
            "res.company", 1, "has_received_warning_stock_sms"
        )
    assert odoo.read_field("stock.picking", delivery, "state") == "done"
    assert (
        odoo.count_records(
            "mail.message", ["model", "=", "stock.picking"], ["res_id", "=", delivery], ["message_type", "=", "sms"]
        )
        == 0
    )


def test_action_menu_item_is_subject_to_button_policy(odoo, admin, start_with_rules):
    assert "Merge" in admin.odoo_describe_model(model="res.partner")["buttons"].values()
    orders = [odoo.create_order() for _ in range(2)]
    mark_arguments = {"model": "sale.order", "ids": orders, "method": "Mark Quotation as Sent"}
    with expect_error("forbidden", "sale.order:action_quotation_sent"):
        start_with_rules('deny = ["sale.order:action_quotation_sent"]').odoo_call_method(**mark_arguments)
    admin.odoo_call_method(**mark_arguments)
    assert [odoo.read_field("sale.order", order, "state") for order in orders] == ["sent", "sent"]


def test_single_record_button_rejects_multiple_ids(odoo, admin):
    with expect_error("invalid_input", "one record at a time"):
        admin.odoo_call_method(
            model="account.move", ids=[odoo.create_invoice(), odoo.create_invoice()], method="action_invoice_sent"
        )


def test_mail_summary_omits_hidden_fields(odoo, start_with_rules, customer):
    contact, address = customer
    agent = start_with_rules('hidden_fields = ["mail.message:subject", "res.partner:email"]')
    lead = odoo.create("crm.lead", name="Lead")
    result = agent.odoo_post_message(model="crm.lead", id=lead, body="Hello", subject="Secret", to=[contact])
    [mail] = result["mail"]
    assert mail["status"] and "Secret" not in str(mail) and address not in str(mail)


def test_stage_email_is_reported(odoo, admin, customer):
    contact, _ = customer
    project = odoo.create("project.project", name=make_unique_name())
    [task_model] = odoo.search_ids("ir.model", ["model", "=", "project.task"])
    recipient = {"partner_to": str(contact)} | odoo.select_by_version(19, {"use_default_to": False}, {})
    template = odoo.create(
        "mail.template", name="Hello", model_id=task_model, subject="Hello", body_html="Hi", **recipient
    )
    plain_stage, mail_stage = (
        odoo.create(
            "project.task.type", name=make_unique_name(), project_ids=[[4, project]], mail_template_id=template_id
        )
        for template_id in (False, template)
    )
    name, values = odoo.read_field("res.partner", contact, "name"), {"name": "Task", "project_id": project}

    create_result = admin.odoo_create(model="project.task", values=values | {"stage_id": plain_stage})
    assert "mail" not in create_result
    for result in (
        admin.odoo_write(model="project.task", ids=create_result["ids"], values={"stage_id": mail_stage}),
        admin.odoo_create(model="project.task", values=values | {"stage_id": mail_stage}),
    ):
        assert [recipient["name"] for mail in result["mail"] for recipient in mail["to"]] == [name]
    assert odoo.count_records("mail.notification", ["res_partner_id", "=", contact]) == 2
