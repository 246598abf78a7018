"""A batch step after a button fails before a person is asked, unless the button could make its input valid."""

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import expect_approval_request
from tests.support.scenarios import build_button_step, build_step
from tests.support.service import expect_error

ORDER, CONTACT, INVOICE, ATTACHMENT = "sale.order", "res.partner", "account.move", "ir.attachment"
DISTANT_ID = 999_999


@pytest.fixture
def order(odoo):
    return odoo.create_order()


@pytest.fixture
def send_after_button(start_with_rules, order):
    """A function that sends a batch that confirms `order`, which needs approval, and then runs `step`."""
    agent = start_with_rules(f'ask = ["{ORDER}:action_confirm"]')
    return lambda step: agent.odoo_batch(steps=[build_button_step(ORDER, [order], "Confirm", "confirm"), step])


def build_import_step(data, model=CONTACT, **arguments):
    return build_step("data_import", model=model, format="csv", data=data, **arguments)


def get_next_id(odoo, model):
    return odoo.search_ids(model, limit=1, order="id desc")[0] + 1


@LAST_ODOO
def test_input_that_no_button_can_make_valid_fails_first(odoo, order, send_after_button):
    deleted_order = odoo.create_order(quantities=())
    deleted_file = odoo.create_attachment("a.txt", b"a", res_model=ORDER, res_id=order)
    odoo.create_order(quantities=())
    odoo.create_attachment("b.txt", b"b", res_model=ORDER, res_id=order)
    odoo(ORDER, "unlink", [deleted_order])
    odoo(ATTACHMENT, "unlink", [deleted_file])
    message, missing_order = {"model": ORDER, "id": order, "body": "Hello"}, f"id {deleted_order}"
    invalid_steps = [
        ("not a number", build_import_step("name,color\nAcme,red\n")),
        ("warehouse", build_import_step("name,type\nAcme,warehouse\n")),
        ("nmae", build_import_step("nmae,qqq\nAcme,1\n")),
        ("warehouse", build_import_step("name\nAcme\n", defaults={"type": "warehouse"})),
        ("red", build_import_step("name,color\nAcme,red\n", defaults={"parent_id": "$confirm.partner_id"})),
        ("Konfirm", build_button_step(ORDER, "$confirm", "Create Invoice", wizard={"button": "Konfirm"})),
        (
            "Konfirm",
            build_button_step(INVOICE, "$confirm.invoice_ids", "action_register_payment", wizard={"button": "Konfirm"}),
        ),
        ("Konfirm", build_button_step(ORDER, "$confirm", "action_quotation_send", wizard={"button": "Konfirm"})),
        ("bdoy", build_button_step(ORDER, "$confirm", "action_quotation_send", wizard={"values": {"bdoy": "Hi"}})),
        ("An attachment is an id", build_step("odoo_post_message", **message, attachments=["offer.pdf"])),
        ("base64", build_step("odoo_attach_file", model=ORDER, id=order, name="a.pdf", data="?")),
        ("nmae", build_step("odoo_execute_kw", model=ORDER, method="write", args=[[order], {"nmae": 1}])),
    ]
    steps_with_missing_records = [
        ("Atlantis", build_import_step("name,country_id\nAcme,Atlantis\n")),
        (missing_order, build_import_step(f"id,origin\n{deleted_order},A\n", ORDER, key=["id"])),
        (missing_order, build_step("odoo_write", model=ORDER, ids=[deleted_order], values={"origin": "A"})),
        (missing_order, build_step("odoo_execute_kw", model=ORDER, method="unlink", args=[[deleted_order]])),
        (missing_order, build_step("odoo_create", model="sale.order.line", values={"order_id": deleted_order})),
        (missing_order, build_step("odoo_read", model=ORDER, ids=[deleted_order])),
        (f"id {DISTANT_ID}", build_button_step("stock.picking", [DISTANT_ID], "button_validate")),
        (
            f"id {DISTANT_ID}",
            build_step(
                "odoo_write", model=ORDER, ids="$confirm", values={"order_line": [[1, DISTANT_ID, {"name": "A"}]]}
            ),
        ),
        (f"id {deleted_file}", build_step("odoo_post_message", **message, attachments=[str(deleted_file)])),
        (f"id {deleted_file}", build_step("odoo_read_file", attachment_id=deleted_file)),
    ]

    for code, steps in (("invalid_input", invalid_steps), ("not_found", steps_with_missing_records)):
        for fragment, step in steps:
            with expect_error(code, "steps[1]", fragment):
                send_after_button(step)


@LAST_ODOO
def test_input_that_a_button_could_make_valid_is_accepted(odoo, order, send_after_button):
    next_picking, next_file = get_next_id(odoo, "stock.picking"), get_next_id(odoo, ATTACHMENT)
    steps = [
        build_step("odoo_write", model="stock.picking", ids=[next_picking], values={"origin": "A"}),
        build_step("odoo_read", model="stock.picking", ids=[next_picking]),
        build_import_step(f"id,origin\n{next_picking},A\n", "stock.picking", key=["id"]),
        build_import_step("name,backorder_id\nA,WH/OUT/99999\n", "stock.picking"),
        build_import_step("name,parent_id\nNew group,\nNew member,New group\n", defaults={"ref": "$confirm.name"}),
        build_step("odoo_post_message", model=ORDER, id=order, body="Hello", attachments=[str(next_file + 1000)]),
        build_step("odoo_execute_kw", model=ORDER, method="write", args=["$confirm", {"origin": "$confirm.name"}]),
        build_button_step(ORDER, "$confirm", "Create Invoice", wizard={"button": "create_invoices"}),
    ]

    for step in steps:
        expect_approval_request(lambda step=step: send_after_button(step))
