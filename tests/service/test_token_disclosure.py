"""A link token stays hidden in a file's column names and keys, and in a link that a mail filter has rewritten."""

import json

import pytest

from tests.support.fake_odoo.schema import CONTACT

TOKEN = "3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c"
TOKEN_URL = f"https://erp.example.com/my/orders/7?access_token={TOKEN}"
FILES_BY_FORMAT = {"csv": f"name,{TOKEN_URL}\nAnn,x", "json": json.dumps([{"name": "Ann", TOKEN_URL: "x"}])}


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
def test_sql_cannot_read_a_token_in_a_column_name(agent, format_name):
    tables = [{"name": "links", "format": format_name, "data": FILES_BY_FORMAT[format_name]}]

    [[row_text]] = agent.odoo_query(tables=tables, sql="SELECT replace(to_json(links), '=', ' ') FROM links")["rows"]
    assert "access_token HIDDEN" in row_text


def test_token_is_redacted_in_a_link_that_proofpoint_has_rewritten(agent, database):
    prefix = "https://urldefense.proofpoint.com/v2/url?u=https-3A__erp.example.com_my_orders_7-3Faccess-5Ftoken-3D"
    contact = database.create(CONTACT, name="Ann", function=f"{prefix}{TOKEN.replace('-', '-2D')}&d=1")

    [record] = agent.odoo_read(model=CONTACT, ids=[contact], fields=["function"])["records"]
    assert record["function"] == f"{prefix}HIDDEN&d=1"
