"""Limits on the size of tool arguments."""

from tests.support.service import expect_error


def test_arguments_over_value_limit_are_rejected(start_offline_service):
    agent = start_offline_service()
    for ids in (list(range(1, 200_002)), "1," * 200_001):
        with expect_error("invalid_input", "200,000 values"):
            agent.odoo_unlink(model="res.partner", ids=ids)
    assert agent.http.post("/mcp", json=[[]] * 400_000).status_code == 413
