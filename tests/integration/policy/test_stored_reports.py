"""A role that denies a model's reports can't read one that Odoo has stored as an attachment."""

from tests.conftest import FIRST_ODOO
from tests.support.service import expect_error


@FIRST_ODOO
def test_denied_report_is_not_readable_as_an_attachment(odoo, start_with_rules):
    agent, order = start_with_rules('deny = ["sale.order:report"]'), odoo.create_order()
    pdf = odoo.http.get(f"{odoo.url}/report/pdf/sale.report_saleorder/{order}").content
    upload = odoo.create_attachment("note.txt", b"Delivery on Monday", res_model="sale.order", res_id=order)
    other_report = odoo.create_attachment("other.pdf", pdf, res_model="res.partner", res_id=odoo.create_partner())
    stored_report = odoo.create_attachment("Quotation.pdf", pdf, res_model="sale.order", res_id=order)
    mailed_report = odoo.create_attachment("Quotation.pdf", pdf, res_model="mail.compose.message")

    with expect_error("forbidden", "sale.order:report"):
        agent.odoo_read_file(attachment_id=stored_report)
    with expect_error("forbidden"):
        agent.odoo_read_file(attachment_id=mailed_report)
    for attachment in (upload, other_report):
        assert agent.odoo_read_file(attachment_id=attachment)["file"]
