"""SQL never sees a link token in a file's cell."""

import base64

import pytest

from tests.support.documents import build_xlsx

TOKEN_URL = "https://erp.example.com/my/orders/7?access_token=3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c"
FILES_BY_FORMAT = {"csv": f"link\n{TOKEN_URL}", "excel": base64.b64encode(build_xlsx(TOKEN_URL)).decode()}


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
def test_sql_cannot_split_a_token_from_its_url(agent, format_name):
    tables = [{"name": "links", "format": format_name, "data": FILES_BY_FORMAT[format_name]}]
    assert agent.odoo_query(tables=tables, sql="SELECT split_part(link, '=', 2) FROM links")["rows"] == [["HIDDEN"]]
