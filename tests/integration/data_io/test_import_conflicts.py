"""An import tells an edit in Odoo from the values that Odoo copies because of the import's earlier transactions."""

import pytest

from app.approvals import undo_limits
from app.data_io.importing import committing
from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error, wait_until

CONTACT = "res.partner"


@pytest.fixture(autouse=True)
def _single_row_transactions(monkeypatch):
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 1)


def test_values_that_odoo_copies_from_earlier_rows_are_no_conflict(odoo, admin):
    company = odoo.create_partner(is_company=True, street="Old")
    contact = odoo.create_partner(parent_id=company)
    result = admin.import_rows(CONTACT, [{"id": company, "street": "First"}, {"id": contact, "street": "Second"}])
    assert odoo.read_field(CONTACT, contact, "street") == "Second"

    admin.odoo_undo(change=result["change"])

    assert odoo.read_field(CONTACT, company, "street") == odoo.read_field(CONTACT, contact, "street") == "Old"


@FIRST_ODOO
def test_value_that_odoo_copies_through_a_field_of_another_name_is_no_conflict(odoo, admin):
    customer = odoo.create_partner(email="old@example.com")
    first, second = (odoo.create("crm.lead", name=make_unique_name(), partner_id=customer) for _ in range(2))

    rows = [{"id": first, "email_from": "first@example.com"}, {"id": second, "email_from": "second@example.com"}]
    admin.import_rows("crm.lead", rows)

    assert odoo.read_field("crm.lead", second, "email_from") == "second@example.com"


def test_copied_values_are_no_conflict_without_an_undo_log(odoo, start_with_rules, monkeypatch):
    agent = start_with_rules('open = ["res.partner:without_undo", "product.product:without_undo"]')
    monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 1)
    company = odoo.create_partner(is_company=True, street="Old")
    contact = odoo.create_partner(parent_id=company)
    values = [[0, 0, {"name": name}] for name in "AB"]
    attribute = odoo.create("product.attribute", name=make_unique_name(), value_ids=values)
    line = {"attribute_id": attribute, "value_ids": odoo.read_field("product.attribute", attribute, "value_ids")}
    template = odoo.create("product.template", name=make_unique_name(), attribute_line_ids=[[0, 0, line]])
    first, second = odoo.read_field("product.template", template, "product_variant_ids")

    result = agent.import_rows(CONTACT, [{"id": company, "street": "First"}, {"id": contact, "street": "Second"}])
    agent.import_rows("product.product", [{"id": first, "list_price": 7}, {"id": second, "list_price": 8}])

    assert "can't be undone" in result["note"]
    assert odoo.read_field(CONTACT, contact, "street") == "Second"
    assert odoo.read_field("product.template", template, "list_price") == 8


def test_row_that_refers_to_a_new_record_keeps_edits(odoo, start_service, proxy, thread_pool):
    agent, company_name = start_service(odoo_url=proxy.url), make_unique_name()
    contact, other_company = odoo.create_partner(function="Clerk"), odoo.create_partner(is_company=True)
    data = f"id,name,parent_id,function\n,{company_name},,\n{contact},,{company_name},Clerk\n"
    proxy.inject_fault("create", "hang")

    call = thread_pool.submit(agent.data_import, model=CONTACT, format="csv", data=data, key=["id"])
    wait_until(lambda: proxy.count_requests("create"))
    odoo(CONTACT, "write", [contact], {"function": "CEO", "parent_id": other_company})
    proxy.release_event.set()
    with expect_error("interrupted") as error:
        call.result()

    assert error["committed_rows"] == "2"
    assert [conflict["field"] for conflict in error["conflicts"]] == ["function", "parent_id"]
    assert odoo.read_field(CONTACT, contact, "function") == "CEO"


@FIRST_ODOO
def test_write_in_several_transactions_keeps_an_edit(odoo, start_service, proxy, thread_pool):
    if odoo.select_by_version(19, True, False):
        pytest.skip("Odoo saves different values in one transaction.")
    agent, first, second = start_service(odoo_url=proxy.url), odoo.create_partner(), odoo.create_partner()
    records = [{"id": first, "ref": "A"}, {"id": second, "function": "Buyer"}]
    proxy.inject_fault("write", "hang")

    call = thread_pool.submit(agent.odoo_write, model=CONTACT, records=records)
    wait_until(lambda: proxy.count_requests("write"))
    odoo(CONTACT, "write", [second], {"function": "CEO"})
    proxy.release_event.set()
    with expect_error("rejected", f"function of res.partner {second}") as error:
        call.result()

    assert error["committed"] == [{"model": CONTACT, "action": "write", "ids": str(first)}]
    assert odoo.read_field(CONTACT, second, "function") == "CEO"
