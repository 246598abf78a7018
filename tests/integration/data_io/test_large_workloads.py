"""Large calls are processed in batches and queue for the memory budget. benchmarks/scale.py measures their cost."""

import os
import random

import pytest

from app.data_io.importing import combined_change, planning, table
from app.utils.units import MIB
from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error, wait_until


@FIRST_ODOO
def test_large_attachments_are_queued_and_small_calls_are_exempt(odoo, start_service, proxy, thread_pool, monkeypatch):
    monkeypatch.setattr("app.service.BULK_MEMORY_BUDGET_BYTES", 10 * MIB)
    agent = start_service(odoo_url=proxy.url)
    attachment_arguments = {"model": "res.partner", "id": odoo.create_partner(), "name": "a.bin"}
    upload_urls = [agent.upload_file(os.urandom(MIB)) for _ in range(2)]
    proxy.inject_fault("create", "hang")
    large_calls = [thread_pool.submit(agent.odoo_attach_file, **attachment_arguments, data=url) for url in upload_urls]
    wait_until(lambda: proxy.count_requests("create"))
    assert agent.odoo_attach_file(**attachment_arguments, text="small")["size"] == 5
    assert proxy.count_requests("create") == 2 and not any(call.done() for call in large_calls)
    proxy.release_event.set()
    assert [call.result()["size"] for call in large_calls] == [MIB] * 2


def test_large_attachment_is_undone_unless_replaced(odoo, admin):
    attachment_arguments = {"model": "res.partner", "id": odoo.create_partner(), "name": "a.bin"}
    large, small = (
        admin.odoo_attach_file(**attachment_arguments, data=admin.upload_file(os.urandom(size)))
        for size in (9 * MIB, 9)
    )
    odoo("ir.attachment", "write", [small["id"]], {"datas": "MTIzNDU2Nzg5"})
    with expect_error("rejected", "conflicts"):
        admin.odoo_undo(change=small["change"])
    admin.odoo_undo(change=large["change"])
    assert odoo.search_ids("ir.attachment", ["id", "in", [large["id"], small["id"]]]) == [small["id"]]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(planning, "PLANNING_BATCH_SIZE", 2)
    monkeypatch.setattr(planning, "MAX_UNCOMPRESSED_ROWS", 4)


def test_batched_import_creates_and_updates_all_rows(odoo, admin, small_batches):
    name = make_unique_name()
    existing_id = odoo.create("res.partner.category", name=f"{name} 9", color=1)
    rows = [f"{name} {index},{index},{f'{name} 8' if index == 0 else ''}" for index in range(10)]
    arguments = {"model": "res.partner.category", "format": "csv", "data": "\n".join(["name,color,parent_id", *rows])}
    preview = admin.data_import(**arguments, key=["name"], dry_run=True)
    assert (preview["created"], [change["id"] for change in preview["changes"]]) == (9, [existing_id])
    ids = admin.data_import(**arguments, key=["name"])["ids"]
    stored = odoo("res.partner.category", "read", ids, ["color", "parent_id"], load=None)
    assert [(row["color"], row["parent_id"]) for row in stored] == [
        (index, index == 0 and ids[8]) for index in range(10)
    ]


@FIRST_ODOO
def test_approval_required_in_last_batch_blocks_whole_import(odoo, start_with_rules, small_batches, monkeypatch):
    name = make_unique_name()
    data = "\n".join(["name,bank_ids/acc_number", *(f"{name} {index}," for index in range(9)), f"{name},{name}"])
    with expect_error("needs_approval", "bank account"):
        start_with_rules("max_records = 5").data_import(model="res.partner", format="csv", data=data)
    monkeypatch.setattr(combined_change, "MAX_UNCONDENSED_RECORDS", 5)
    with expect_error("needs_approval", "bank account"):
        start_with_rules("max_records = 5").data_import(model="res.partner", format="csv", data=data)
    assert odoo.count_records("res.partner", ["name", "like", name]) == 0


@FIRST_ODOO
def test_errors_beyond_limit_are_counted_and_each_kind_is_reported(admin, monkeypatch):
    monkeypatch.setattr(table, "MAX_STORED_ERRORS", 30)
    data = "name,color,is_company\n" + "x,red,yes\n" * 100 + "x,1,maybe"
    with expect_error("invalid_input", "101 rows are invalid", "31 of the problems") as error:
        admin.data_import(model="res.partner", format="csv", data=data)
    assert [(row["column"], row.get("more")) for row in error["rows"]] == [("color", 99), ("is_company", None)]


def test_reordered_order_lines_are_not_duplicated(odoo, admin):
    quantities = [1, 2, 2, 3, 3, 3]
    order = odoo.create_order(quantities)
    random.Random(1).shuffle(quantities)

    def import_lines(quantities, **options):
        rows = (f"{'' if index else order},{quantity}" for index, quantity in enumerate(quantities))
        data = "\n".join(["id,order_line/product_uom_qty", *rows])
        return admin.data_import(model="sale.order", format="csv", data=data, key=["id"], **options)

    assert import_lines(quantities)["unchanged"] == 1
    with expect_error("invalid_input", "1 row is invalid", "Row 4", "may be new"):
        import_lines([2, 2, 2])


def test_case_insensitive_lookup_distinguishes_similar_names(odoo, admin):
    rng, suffix = random.Random(1), make_unique_name("").strip()
    names = {"".join(rng.choices("aAbé_%\\1", k=rng.randint(1, 12))).capitalize() for _ in range(80)}
    names = sorted(f"{name}{suffix}" for name in names)
    ids = odoo("res.partner.category", "create", [{"name": name} for name in names])
    contact = odoo.create_partner()
    admin.odoo_write(model="res.partner", ids=[contact], values={"category_id": [name.upper() for name in names[::2]]})
    assert sorted(odoo.read_field("res.partner", contact, "category_id")) == ids[::2]
