"""Report rendering, attachments and download links."""

import base64
import io
import os

import httpx
import pypdf
import pytest

from app.storage import file_store
from app.utils.units import MIB
from tests.support.scenarios import extract_pdf_text
from tests.support.service import expect_error

QUOTATION_REPORT = "sale.report_saleorder"


def count_mail_records(odoo):
    """Return the numbers of emails, messages and composer attachments, which rendering must not change."""
    composer_attachment_count = odoo.count_records("ir.attachment", ["res_model", "=", "mail.compose.message"])
    return odoo.count_records("mail.mail"), odoo.count_records("mail.message"), composer_attachment_count


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_multi_record_pdf_has_no_side_effects(odoo, get_agent, user, credential_type):
    agent = get_agent(user, credential_type)
    if odoo.version == 17:  # The demo company adds header and footer pages to every quotation.
        odoo("res.company", "write", [1], {"sale_header": False, "sale_footer": False})
    orders = [
        odoo.create_order(user_id=False, partner_id=odoo.create_partner(name=name))
        for name in ("Walrus Works", "Otter Outlet")
    ]
    agent.report_generator(report_name=QUOTATION_REPORT, ids=orders[:1], format="pdf")
    mail_counts, template_count = count_mail_records(odoo), odoo.count_records("mail.template")

    result = agent.report_generator(report_name="sale.action_report_saleorder", ids=orders, format="pdf")
    pdf = agent.download_file(result)
    assert len(pypdf.PdfReader(io.BytesIO(pdf)).pages) == 2 and "Walrus Works" in extract_pdf_text(pdf)
    assert (result["file"]["mime_type"], result["file"]["size"]) == ("application/pdf", len(pdf))
    assert (count_mail_records(odoo), odoo.count_records("mail.template")) == (mail_counts, template_count)
    assert odoo("sale.order", "read", orders, ["state", "access_token"]) == [
        {"id": order, "state": "draft", "access_token": False} for order in orders
    ]


def test_api_key_rendering_deletes_temporary_records_after_failure(odoo, start_service, proxy):
    agent, order = start_service(credential_type="key", odoo_url=proxy.url), odoo.create_order()
    mail_counts, template_count = count_mail_records(odoo), odoo.count_records("mail.template")
    if odoo.version >= 17:
        agent.report_generator(report_name=QUOTATION_REPORT, ids=[order], format="pdf")
        # Forward the first two `read` requests without a fault. The third `read` request fetches the PDF.
        proxy.inject_fault("read", None, times=2)
    proxy.inject_fault(
        odoo.select_by_version(17, "read", "generate_email"), "bad_gateway", times=odoo.select_by_version(17, 3, 1)
    )
    with expect_error("odoo_unavailable"):
        agent.report_generator(report_name=QUOTATION_REPORT, ids=[order], format="pdf")
    assert (count_mail_records(odoo), odoo.count_records("mail.template")) == (mail_counts, template_count)


def test_html_report_requires_password_and_is_served_sandboxed(odoo, get_agent):
    order = odoo.create_order()
    label = odoo.read_field("ir.actions.report", odoo.resolve_xml_id("sale.action_report_saleorder"), "name")
    response = httpx.get(
        get_agent().report_generator(report_name=label.upper(), ids=[order], format="html")["file"]["url"]
    )
    assert odoo.read_field("sale.order", order, "name") in response.text
    assert response.headers["content-disposition"].startswith("attachment;")
    assert (
        "sandbox" in response.headers["content-security-policy"]
        and response.headers["x-content-type-options"] == "nosniff"
    )
    with expect_error("invalid_input", "pdf"):
        get_agent("admin", "key").report_generator(report_name=QUOTATION_REPORT, ids=[order], format="html")


def test_invalid_report_requests_return_errors(odoo, sales):
    with expect_error("not_found", QUOTATION_REPORT):
        sales.report_generator(report_name="sale.report_sale_order", ids=[1], format="pdf")
    with expect_error("not_found", 999999):
        sales.report_generator(report_name=QUOTATION_REPORT, ids=[999999], format="pdf")
    with expect_error("access_denied"):
        sales.report_generator(report_name=QUOTATION_REPORT, ids=[odoo.create_order(user_id=odoo.uid)], format="pdf")


def test_uploaded_file_round_trips_through_attachment(odoo, get_agent, credential_type):
    agent, content = get_agent("sales", credential_type), os.urandom(3 * MIB)
    lead = odoo.create("crm.lead", name="x", user_id=False)
    attachment = agent.odoo_attach_file(
        model="crm.lead", id=lead, name="../a\r\nb.bin", data=agent.upload_file(content)
    )["id"]
    assert base64.b64decode(odoo.read_field("ir.attachment", attachment, "datas")) == content
    result = agent.odoo_read_file(attachment_id=attachment)
    assert (
        result.keys() == {"file"} and result["file"]["name"] == "_a__b.bin" and agent.download_file(result) == content
    )


def test_small_image_is_returned_as_image_content(odoo, admin):
    arguments = {"model": "res.partner", "id": 1, "field": "image_128"}
    response = admin.send_request("tools/call", {"name": "odoo_read_file", "arguments": {"arguments": arguments}})
    _, image = response["content"]
    assert (image["type"], image["data"]) == ("image", odoo.read_field("res.partner", 1, "image_128"))
    with expect_error("not_found"):
        admin.odoo_read_file(
            **arguments
            | {"id": odoo.create_partner(image_1920=False), "field": "image_1920", "model": "product.product"}
        )
    with expect_error("invalid_input", "image_128"):
        admin.odoo_read_file(**arguments | {"field": "name"})
    with expect_error("invalid_input", "base64"):
        admin.odoo_attach_file(model="res.partner", id=1, name="a.pdf", data="not base64!")


def test_write_succeeds_when_result_file_cannot_be_stored(odoo, start_service, monkeypatch):
    monkeypatch.setattr(file_store, "CALLER_HOURLY_QUOTA_BYTES", 0)
    result = start_service().odoo_create(model="res.partner", values={"name": "x" * 60_000})
    odoo("res.partner", "unlink", result["ids"])
    assert len(result["ids"]) == 1 and "Done" in result["note"]


def test_binary_field_attachment_follows_field_policy(odoo, admin, start_with_rules):
    if odoo.version < 16:
        pytest.skip("before Odoo 16, the search does not return the attachment of a binary field")
    [image] = odoo.search_ids(
        "ir.attachment", ["res_model", "=", "res.partner"], ["res_id", "=", 1], ["res_field", "=", "image_128"]
    )
    assert admin.download_file(admin.odoo_read_file(attachment_id=image)) == base64.b64decode(
        odoo.read_field("res.partner", 1, "image_128")
    )
    with expect_error("forbidden", "hides"):
        start_with_rules('hidden_fields = ["res.partner:image_*"]').odoo_read_file(attachment_id=image)
