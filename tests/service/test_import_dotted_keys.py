"""A dotted key of a JSON record, such as `bank_ids.acc_number`, gives a line, as the same CSV header does."""

import pytest

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT


@pytest.mark.parametrize("key", ["bank_ids.acc_number", "bank_ids/acc_number"])
def test_dotted_key_creates_a_line_unless_it_is_blank(start_agent, database, key):
    rows = [{"name": "Ann", key: "IBAN-A"}, {"name": "Ben", key: None}, {key: "IBAN-C", "name": "Cem"}]
    expect_approval_request(lambda: start_agent().import_rows(CONTACT, rows), "add a bank account")

    ann, _, cem = start_agent(f'open = ["{BANK_ACCOUNT}"]').import_rows(CONTACT, rows)["ids"]

    assert len(database.search(BANK_ACCOUNT)) == 2
    for holder, number in ((ann, "IBAN-A"), (cem, "IBAN-C")):
        assert database.search(BANK_ACCOUNT, ["partner_id", "=", holder], ["acc_number", "=", number])
