"""Tokens in Odoo's URLs are redacted from all output, and can't be inferred from searches."""

import base64
import io
import uuid
from email.message import EmailMessage

import pypdf
import pytest
from pypdf.annotations import Link

from tests.support.documents import FILE_BUILDERS, build_email, build_xlsx
from tests.support.odoo import make_unique_name
from tests.support.service import assert_all_fail, assert_all_forbidden, expect_error


@pytest.fixture
def token():
    return uuid.uuid4().hex


@pytest.fixture
def token_url(token):
    return f"https://erp.example.com/web/reset_password?db=x&token={token}"


def test_token_is_redacted_in_fields_files_and_errors(odoo, admin, token, token_url):
    external_url = "https://maps.example.com/view?key=abc"
    lead = odoo.create("crm.lead", name="x", description=f"{token_url} {external_url}", website=token_url)
    attachment = odoo.create_attachment("mail.txt", token_url.encode(), res_model="crm.lead", res_id=lead)
    lead_arguments = {"model": "crm.lead", "ids": [lead]}
    fields = ["description", "website"]
    file = admin.odoo_read_file(attachment_id=attachment)
    with expect_error("invalid_input") as error:
        admin.odoo_write(**lead_arguments, values={"priority": token_url})
    outputs = [
        admin.odoo_read(**lead_arguments, fields=fields),
        admin.execute_kw("crm.lead", "search_read", [["id", "=", lead]], fields),
        admin.odoo_write(**lead_arguments, values={"website": "x"}, dry_run=True),
        admin.send_request("resources/read", {"uri": f"odoo://crm.lead/{lead}"}),
        *(
            admin.download_file(admin.data_export(**lead_arguments, fields=fields, format=file_format))
            for file_format in ("csv", "json", "xml")
        ),
        file["text"],
        admin.download_file(file),
        error,
    ]
    assert [output for output in outputs if token in str(output) or "token=HIDDEN" not in str(output)] == []
    assert external_url in outputs[0]["records"][0]["description"]
    with expect_error("invalid_input", "tokens hidden"):
        admin.odoo_write(**lead_arguments, values={"description": outputs[0]["records"][0]["description"] + " more"})


def test_pdf_with_token_url_is_forbidden(odoo, admin, token_url):
    def create_pdf_attachment(link_url):
        writer, file = pypdf.PdfWriter(), io.BytesIO()
        writer.add_blank_page(100, 100)
        writer.add_annotation(0, Link(rect=(0, 0, 50, 50), url=link_url))
        writer.write(file)
        return odoo.create_attachment("a.pdf", file.getvalue(), res_model="res.partner", res_id=odoo.create_partner())

    with expect_error("forbidden", "public links"):
        admin.odoo_read_file(attachment_id=create_pdf_attachment(token_url))
    safe_attachment = create_pdf_attachment("https://example.com/terms")
    content = admin.download_file(admin.odoo_read_file(attachment_id=safe_attachment))
    assert content == base64.b64decode(odoo.read_field("ir.attachment", safe_attachment, "datas"))


def test_file_with_encoded_token_is_forbidden(odoo, admin, token_url):
    def build_message(encoding):
        message = EmailMessage()
        message.set_content(f"{'Dear customer, ' * 3}{token_url}", cte=encoding)
        return message.as_bytes()

    contents = [build_message("base64"), build_message("quoted-printable"), token_url.encode("utf-16")]
    files = [odoo.create_attachment("mail", content, res_model="res.partner", res_id=1) for content in contents]
    assert_all_forbidden([lambda file=file: admin.odoo_read_file(attachment_id=file) for file in files], "public links")


def test_open_fields_rule_disables_token_redaction(odoo, start_with_rules, token_url):
    message = odoo.create("mail.message", model="res.partner", res_id=odoo.create_partner(), subject=token_url)
    agent = start_with_rules('open_fields = ["mail.message:access_token"]')
    result = agent.odoo_search_read(
        model="mail.message", domain=[["subject", "like", token_url[-20:]]], fields=["subject"], order="subject"
    )
    assert result["records"] == [{"id": message, "subject": token_url}]


def test_token_cannot_be_inferred_from_search_or_order(odoo, admin, token, token_url):
    contact, word = odoo.create_partner(), make_unique_name("Walrus")
    message = odoo.create(
        "mail.message",
        model="res.partner",
        res_id=contact,
        subject=token_url,
        body=f'<p>{word} <a href="{token_url}">go</a></p>',
    )
    id_condition = ["id", "=", message]
    for prefix in (token[:3], "zzz"):  # A correct and an incorrect token prefix must return the same results.
        for pattern in (f"token={prefix}", f"token=_{prefix[1:]}", f"{word}%token={prefix}%go"):
            assert admin.search_ids("mail.message", [id_condition, ["body", "like", pattern]]) == []
            assert admin.search_ids("mail.message", [id_condition, ["body", "not ilike", pattern]]) == [message]
            assert admin.search_ids("mail.message", [id_condition, "!", ["body", "=like", f"%{pattern}%"]]) == [message]
            assert admin.search_ids("res.partner", [["id", "=", contact], ["message_ids.body", "ilike", pattern]]) == []
            assert admin.execute_kw("mail.message", "search_count", [id_condition, ["body", "like", pattern]]) == 0
        assert admin.search_ids("mail.message", [id_condition, ["subject", "like", f"token={prefix}"]]) == []
    ordering_calls = [
        lambda: admin.odoo_search_read(model="mail.message", order="body"),
        lambda: admin.odoo_search_read(model="mail.message", domain=[["body", ">", "<p>"]]),
        lambda: admin.execute_kw("mail.message", "search", [], order="body desc"),
    ]
    assert_all_fail("invalid_input", ordering_calls, "secret links")
    assert admin.search_ids("mail.message", [["body", "ilike", word.upper()]]) == [message]
    assert admin.search_ids("res.partner", [["message_ids.body", "like", f"{word}%reset_password"]]) == [contact]


def build_composer_values(odoo, model, record_id, **values):
    return {
        "model": model,
        **odoo.select_by_version(17, {"res_ids": f"[{record_id}]"}, {"res_id": record_id}),
        **values,
    }


def test_mail_template_is_checked_against_its_own_model(odoo, admin):
    user, _ = odoo.create_user()
    invitation, quotation = map(odoo.resolve_xml_id, ("auth_signup.set_password_email", "sale.email_template_edi_sale"))
    stage = odoo.create("project.task.type", name=make_unique_name())
    [composer_id] = admin.odoo_create(
        model="mail.compose.message", values=build_composer_values(odoo, "res.partner", user)
    )["ids"]

    def create_composer(template):
        values = build_composer_values(odoo, "res.partner", user, template_id=template)
        return admin.odoo_create(model="mail.compose.message", values=values)

    assert_all_forbidden(
        [
            lambda: create_composer(invitation),
            lambda: create_composer(quotation),
            lambda: admin.odoo_write(
                model="mail.compose.message", ids=[composer_id], values={"template_id": invitation}
            ),
            lambda: admin.odoo_write(model="project.task.type", ids=[stage], values={"mail_template_id": invitation}),
            lambda: admin.execute_kw(
                "mail.compose.message", "onchange_template_id", [composer_id], invitation, "comment", "x", user
            ),
            lambda: admin.execute_kw("project.task", "rating_send_request", [1], "auth_signup.set_password_email"),
        ]
    )
    assert not odoo.read_field("res.partner", odoo.read_field("res.users", user, "partner_id")[0], "signup_type")


def test_quotation_can_be_emailed_with_its_template(odoo, admin):
    order = odoo.create_order(partner_id=odoo.create_partner(email="buyer@example.com"))
    admin.odoo_write(model="sale.order", ids=[order], values={"note": "Sizes in {{braces}}"})
    wizard = {"values": {"template_id": odoo.resolve_xml_id("sale.email_template_edi_sale")}, "button": "primary"}
    admin.odoo_call_method(model="sale.order", ids=[order], method="action_quotation_send", wizard=wizard)
    assert odoo.read_field("sale.order", order, "state") == "sent"


@pytest.mark.parametrize("read_only", [True, False])
def test_report_rendering_creates_no_access_token(odoo, start_service, read_only):
    if odoo.version < 19:
        pytest.skip("only Odoo 19 prints a link on an invoice")
    agent, invoice = start_service(mcp_read_only=read_only), odoo.create_invoice()
    report_arguments = {"report_name": "account.report_invoice", "ids": [invoice]}
    with odoo.override_values("res.company", 1, link_qr_code=True):
        calls = [
            lambda file_format=file_format: agent.report_generator(**report_arguments, format=file_format)
            for file_format in ("html", "pdf")
        ]
        assert_all_forbidden(calls, "QR code")
    assert b"access_token" not in agent.download_file(agent.report_generator(**report_arguments, format="html"))
    assert odoo.read_field("account.move", invoice, "access_token") is False


def test_token_in_container_is_withheld_whatever_the_file_is_called(odoo, admin, token, token_url):
    def create_attachment(content):
        return odoo.create_attachment("notes.txt", content, mimetype="text/plain", res_model="res.partner", res_id=1)

    files = [create_attachment(FILE_BUILDERS[kind](token_url)) for kind in ("xlsx hyperlink", "pdf page 51")]
    assert_all_forbidden([lambda file=file: admin.odoo_read_file(attachment_id=file) for file in files], "contains one")
    workbook = build_xlsx("https://example.com/terms")
    assert admin.download_file(admin.odoo_read_file(attachment_id=create_attachment(workbook))) == workbook

    email_source = build_email(token_url.encode())
    encoded_line = base64.encodebytes(token_url.encode()).decode().split()[1]
    email_id = create_attachment(email_source)
    assert encoded_line in odoo.read_field("ir.attachment", email_id, "index_content")
    assert encoded_line not in str(admin.odoo_read(model="ir.attachment", ids=[email_id], fields=["index_content"]))
    link_id = odoo.create("ir.attachment", name=token_url, type="url", url=token_url)
    assert admin.search_ids("ir.attachment", [["id", "=", link_id], ["name", "like", f"token={token[:3]}"]]) == []
