"""A `deny` rule on a model's export also covers the fields that other models inherit or copy from it."""

import pytest

from tests.support.fake_odoo.schema import CONTACT, FIELDS, USER
from tests.support.service import assert_all_forbidden

MAX_RESULT_BYTES = 10_000


def test_inherited_field_is_in_no_file(start_agent, database, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setitem(FIELDS[USER], "email", FIELDS[USER]["email"] | {"related": "partner_id.email"})
    contact = database.create(CONTACT, name="Ann")
    user = database.create(USER, name="Ann", login="ann", email="x" * 2 * MAX_RESULT_BYTES, partner_id=contact)
    agent = start_agent('deny = ["res.partner:export"]', mcp_max_result_bytes=MAX_RESULT_BYTES)

    assert_all_forbidden(
        [
            lambda: agent.data_export(model=USER, fields=["email"], format="csv"),
            lambda: agent.odoo_query(tables=[{"name": "u", "model": USER}], sql="select email from u", format="csv"),
            lambda: agent.odoo_read(model=USER, ids=[user], fields=["email"]),
        ],
        "res.partner:export",
    )
    assert agent.data_export(model=USER, fields=["login"], format="csv")["file"]
