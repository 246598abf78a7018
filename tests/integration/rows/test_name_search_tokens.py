"""A name search doesn't reveal a link token in an attachment's name."""

import uuid

from tests.support.service import expect_error


def test_token_cannot_be_inferred_from_a_name_search(odoo, admin):
    token, contact = uuid.uuid4().hex, odoo.create_partner()
    url = f"https://erp.example.com/web/reset_password?db=x&token={token}"
    link = odoo.create("ir.attachment", name=url, type="url", url=url, res_model="res.partner", res_id=contact)
    message = odoo.create("mail.message", model="res.partner", res_id=contact, attachment_ids=[[4, link]])

    for pattern, is_match in ((f"token={token[:3]}", False), ("reset_password", True)):
        assert bool(admin.execute_kw("ir.attachment", "name_search", pattern, [["id", "=", link]])) is is_match
        for operator, is_expected in (("ilike", is_match), ("not ilike", not is_match)):
            for model, record_id, path in (
                ("ir.attachment", link, "display_name"),
                ("mail.message", message, "attachment_ids"),
                ("mail.message", message, "attachment_ids.display_name"),
            ):
                ids = admin.search_ids(model, [["id", "=", record_id], [path, operator, pattern]])
                assert bool(ids) is is_expected, (path, operator, pattern)
    with expect_error("not_found") as error:
        admin.search_ids("mail.message", [["attachment_ids", "in", [url[:-8]]]])
    assert "Did you mean" not in error["message"]
