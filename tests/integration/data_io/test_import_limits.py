"""`max_records` and the undo limits count what an import or a write would really change in Odoo."""

import base64
import os
from functools import partial

import pytest

from app.approvals import undo_limits
from app.data_io.importing import combined_change
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.proxy import build_rpc_error
from tests.support.service import expect_error

TAG = "res.partner.category"


@pytest.fixture
def agent(start_with_rules):
    return start_with_rules("max_records = 3")


def import_csv(agent, model, rows, **options):
    return agent.data_import(model=model, format="csv", data="\n".join(rows), **options)


def test_updates_by_external_id_run_after_one_approval(odoo, agent, monkeypatch):
    monkeypatch.setattr(combined_change, "MAX_UNCONDENSED_RECORDS", 3)
    name = make_unique_name().replace(" ", "_")

    def import_colors(color):
        return import_csv(agent, TAG, ["id,name,color", *(f"{name}_{i},{name} {i},{color}" for i in range(4))])

    ids = import_colors(1)["ids"]
    assert import_colors(1)["unchanged"] == 4

    result = run_with_approval(agent, lambda: import_colors(2), "4 records", f"{name} 3")
    assert [row["color"] for row in odoo(TAG, "read", ids, ["color"])] == [2] * 4

    run_with_approval(agent, lambda: agent.odoo_undo(change=result["change"]))
    assert [row["color"] for row in odoo(TAG, "read", ids, ["color"])] == [1] * 4


def test_only_the_changed_lines_count(odoo, agent):
    order = odoo.create_order([1] * 5)
    line_ids = odoo.read_field("sale.order", order, "order_line")

    def import_quantities(quantities):
        rows = (f"{order},{line},{quantity}" for line, quantity in zip(line_ids, quantities, strict=True))
        return import_csv(agent, "sale.order", ["id,order_line/id,order_line/product_uom_qty", *rows], key=["id"])

    assert import_quantities([2, 2, 1, 1, 1])["updated"] == 1
    expect_approval_request(lambda: import_quantities([3, 3, 3, 1, 1]), "3 of sale.order.line")


def test_approval_shows_references_between_rows_and_covers_a_resumed_import(odoo, start_with_rules, proxy):
    agent, name = start_with_rules("max_records = 1", odoo_url=proxy.url), make_unique_name()
    ids = [odoo.create(TAG, name=f"{name} {index}") for index in range(2)]
    rows = ["name,parent_id", f"{name} parent,", f"{name} 0,{name} parent", f"{name} 1,{name} parent"]
    import_tags = partial(import_csv, agent, TAG, rows, key=["name"], idempotency_key=name)
    approver = Approver(expect_approval_request(import_tags)["url"])
    assert "The new record of row 2" in approver.page_text

    proxy.inject_fault("write", build_rpc_error("odoo.exceptions.UserError", "Try again later"))
    assert approver.submit_decision("approve").status_code == 409

    import_tags()

    assert [row["parent_id"][1] for row in odoo(TAG, "read", ids, ["parent_id"])] == [f"{name} parent"] * 2


def test_replacing_a_large_file_asks_first(odoo, admin, monkeypatch):
    monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 100_000)
    content = base64.b64encode(os.urandom(100_000)).decode()
    attachment = odoo.create("ir.attachment", name="a.bin", datas=content)

    with expect_error("needs_approval", "too large to undo"):
        admin.odoo_write(model="ir.attachment", ids=[attachment], values={"datas": "MTIz"})
