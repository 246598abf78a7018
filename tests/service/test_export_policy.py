"""A role that may not export a model gets no file of that model's data, from any tool."""

import pytest

from tests.support.fake_odoo.schema import CONTACT, ORDER, TAG
from tests.support.scenarios import build_step
from tests.support.service import assert_all_forbidden

RULES = 'deny = ["res.partner:export"]'
ORDERS = [{"name": "o", "model": ORDER}]
MAX_RESULT_BYTES = 10_000


@pytest.fixture
def order(database):
    contact = database.create(CONTACT, name="Acme", email="sales@acme.example", ref="x" * 2 * MAX_RESULT_BYTES)
    return database.create(ORDER, name="S00042", partner_id=contact)


@pytest.mark.usefixtures("order")
def test_query_makes_no_file_or_chart_through_a_relation(start_agent):
    agent, sql = start_agent(RULES), "select partner_id.email as email, 1 as total from o"

    assert_all_forbidden(
        [
            lambda: agent.data_export(model=ORDER, fields=["partner_id.email"], format="csv"),
            lambda: agent.odoo_query(tables=ORDERS, sql=sql, format="csv"),
            lambda: agent.odoo_query(tables=ORDERS, sql=sql, chart={"type": "bar", "x": "email", "y": ["total"]}),
            lambda: agent.odoo_query(tables=[ORDERS[0] | {"fields": ["partner_id.email"]}], sql="from o", format="csv"),
            lambda: agent.odoo_batch(steps=[build_step("odoo_query", tables=ORDERS, sql=sql, format="csv")]),
        ],
        "res.partner:export",
    )
    result = agent.odoo_query(tables=ORDERS, sql=f"{sql}, range(300)")
    assert result["rows"][0] == ["sales@acme.example", 1] and "file" not in result


@pytest.mark.usefixtures("order")
def test_query_that_only_filters_by_the_model_makes_a_file(start_agent):
    agent, tables = start_agent(RULES), [ORDERS[0] | {"domain": [["partner_id.email", "ilike", "acme"]]}]
    assert agent.odoo_query(tables=tables, sql="select name from o", format="csv")["file"]


def test_oversized_result_becomes_no_file(start_agent, order):
    agent = start_agent(RULES, mcp_max_result_bytes=MAX_RESULT_BYTES)
    arguments = {"model": ORDER, "ids": [order], "fields": ["partner_id.ref"]}

    assert_all_forbidden(
        [
            lambda: agent.odoo_read(**arguments),
            lambda: agent.execute_kw(CONTACT, "search_read", [["name", "=", "Acme"]], ["ref"]),
            lambda: agent.odoo_batch(steps=[build_step("odoo_read", **arguments)]),
        ],
        "fewer",
    )
    assert "file" in start_agent(mcp_max_result_bytes=MAX_RESULT_BYTES).odoo_read(**arguments)


def test_write_succeeds_with_no_file_of_its_result(start_agent, order, database):
    agent = start_agent(RULES, mcp_max_result_bytes=MAX_RESULT_BYTES)

    result = agent.odoo_write(model=ORDER, ids=[order], values={"name": "S1"}, fields=["partner_id.ref"])
    assert "file" not in result and "omitted" in result["note"]
    assert database.read_field(ORDER, order, "name") == "S1"


def test_long_list_is_inline_if_it_cannot_be_a_file(start_agent):
    result = start_agent(f'deny = ["{TAG}:export"]').odoo_create(model=TAG, records=[{"name": "Gold"}] * 60)
    assert len(result["ids"]) == 60 and "file" not in result
