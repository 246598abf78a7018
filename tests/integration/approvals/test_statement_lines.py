"""Creating a bank statement line needs no approval, and deleting it does."""

import pytest

from tests.support.approvals import expect_approval_request
from tests.support.odoo import make_unique_name

STATEMENT_LINE = "account.bank.statement.line"


@pytest.fixture
def accountant(odoo, start_with_rules):
    """An agent whose user has the full accounting rights."""
    if odoo.version < 16:
        pytest.skip("A line requires a statement before Odoo 16.")
    user, login = odoo.create_user(password="a long password")
    groups = odoo.find_field_name("res.users", "group_ids", "groups_id")
    odoo("res.users", "write", [user], {groups: [[4, odoo.resolve_xml_id("account.group_account_user")]]})
    return start_with_rules("", odoo_user=login, odoo_password="a long password")


def test_line_is_created_once_and_its_deletion_needs_approval(odoo, accountant):
    journal = odoo.search_ids("account.journal", ["type", "=", "bank"], ["company_id", "=", 1])[0]
    label = make_unique_name()

    ids = accountant.odoo_create(
        model=STATEMENT_LINE, values={"journal_id": journal, "amount": 7, "payment_ref": label}
    )["ids"]

    assert odoo.count_records("account.move.line", ["name", "=", label], ["parent_state", "=", "posted"]) == 2
    expect_approval_request(lambda: accountant.odoo_unlink(model=STATEMENT_LINE, ids=ids), "posted or confirmed")
