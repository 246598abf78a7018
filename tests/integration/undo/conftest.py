"""Fixtures for the tests of an undo's conflicts."""

from contextlib import closing

import pytest

from tests.support.odoo import OdooRpcClient
from tests.support.service import expect_error


@pytest.fixture
def assert_undo_rejected(recorder):
    """A function that asserts that an undo fails with `fragments` and changes no row. It returns the conflicts."""

    def assert_undo_rejected(agent, result, *fragments):
        with recorder.record() as diff, expect_error("rejected", "Nothing was undone", *fragments) as error:
            agent.odoo_undo(change=result["change"])
        assert diff == []
        return error["conflicts"]

    return assert_undo_rejected


@pytest.fixture(scope="module")
def colleague(odoo):
    """A JSON-RPC client of another user."""
    with closing((client := OdooRpcClient(odoo.env_values | {"ODOO_USER": "sales", "ODOO_PASSWORD": "sales"})).http):
        yield client
