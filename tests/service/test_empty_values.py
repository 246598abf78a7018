"""A zero or an empty list is treated as absent only where that can't widen or repeat a call."""

import pytest

from tests.support.fake_odoo.schema import CONTACT
from tests.support.service import expect_error

WRITE_ARGUMENTS = {"model": CONTACT, "domain": [["ref", "=", "old"]], "values": {"ref": "new"}}


@pytest.mark.parametrize("zero", [0, 0.0, "0"])
def test_expect_zero_rejects_any_match(agent, create_contacts, database, zero):
    contacts = create_contacts(3, ref="old")

    with expect_error("rejected", "matches 3 records, not the 0 of `expect`"):
        agent.odoo_write(**WRITE_ARGUMENTS, expect=zero)

    assert database.search(CONTACT, ["ref", "=", "old"]) == contacts


@pytest.mark.parametrize("absent", [None, ""])
def test_absent_expect_accepts_any_count(agent, create_contacts, absent):
    contacts = create_contacts(3, ref="old")

    assert agent.odoo_write(**WRITE_ARGUMENTS, expect=absent)["ids"] == contacts


def test_expect_zero_is_ignored_with_ids(agent, create_contacts):
    contacts = create_contacts(1)

    assert agent.odoo_write(model=CONTACT, ids=contacts, domain=[], expect=0, values={"ref": "A"})["ids"] == contacts


def test_expect_zero_survives_an_approval(start_agent, create_contacts, open_approval_page, database):
    agent = start_agent('ask = ["res.partner:create"]')
    steps = [
        {"tool": "odoo_create", "arguments": {"model": CONTACT, "values": {"name": "New", "ref": "old"}}},
        {"tool": "odoo_write", "arguments": WRITE_ARGUMENTS | {"expect": 0}},
    ]
    with expect_error("needs_approval") as error:
        agent.odoo_batch(steps=steps)

    open_approval_page(error).submit_decision("approve")

    with expect_error("rejected", "not the 0 of `expect`"):
        agent.odoo_job(job=error["job"])
    assert database.search(CONTACT, ["ref", "=", "new"]) == []


def test_idempotency_key_zero_acts_once(agent, database):
    for _ in range(2):
        agent.odoo_create(model=CONTACT, values={"name": "Once"}, idempotency_key=0)

    assert len(database.search(CONTACT, ["name", "=", "Once"])) == 1


@pytest.mark.parametrize("arguments", [{"ids": 0}, {"ids": {}}, {"domain": 0}])
def test_zero_never_selects_all_records(agent, arguments):
    with expect_error("invalid_input", f"`{next(iter(arguments))}"):
        agent.data_export(model=CONTACT, format="csv", **arguments)


@pytest.mark.parametrize(
    ("tool", "arguments", "misplaced"),
    [("odoo_write", WRITE_ARGUMENTS, {"expect": 0}), ("data_export", {"model": CONTACT, "format": "csv"}, {"ids": []})],
)
def test_significant_empty_value_outside_the_wrapper_is_rejected(agent, tool, arguments, misplaced):
    with expect_error("invalid_input", "inside `arguments`"):
        agent.call_tool(tool, {"arguments": arguments, **misplaced})
