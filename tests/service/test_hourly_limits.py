"""A caller's deletions add up over the last hour, and need approval beyond `max_records`."""

from functools import partial

import pytest

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT
from tests.support.service import ToolCallError, expect_error

LIMIT_RULE = "max_records = 5"


@pytest.fixture
def agent(start_agent):
    return start_agent(LIMIT_RULE)


@pytest.fixture
def delete_contacts(create_contacts):
    """A function that deletes `count` new contacts through `agent`."""
    return lambda agent, count, **arguments: agent.odoo_unlink(model=CONTACT, ids=create_contacts(count), **arguments)


def test_second_deletion_of_100_records_needs_approval(start_agent, delete_contacts, create_contacts, database):
    agent = start_agent()
    delete_contacts(agent, 100)
    ids = create_contacts(100)

    call = partial(agent.odoo_unlink, model=CONTACT, ids=ids)
    expect_approval_request(call, "delete 100 records", "limit of 100 in one hour", "raise `max_records`")

    assert database.search(CONTACT, ["id", "in", ids]) == ids


def test_deletions_up_to_the_limit_and_other_changes_need_no_approval(agent, delete_contacts, create_contacts):
    for count in (2, 2, 1):
        delete_contacts(agent, count)

    assert agent.odoo_write(model=CONTACT, ids=create_contacts(5), values={"ref": "A"})["change"]
    expect_approval_request(lambda: delete_contacts(agent, 1), "delete 1 record,", "5 already counted")


def test_replicas_share_the_total_and_callers_do_not(agent, start_agent, delete_contacts, fake_odoo):
    delete_contacts(agent, 5)

    expect_approval_request(lambda: delete_contacts(start_agent(LIMIT_RULE), 1))
    assert delete_contacts(start_agent(LIMIT_RULE, user=fake_odoo.create_user("colleague")), 5)["ids"]
    assert delete_contacts(start_agent("max_records = 10"), 5)["ids"]


def test_execute_kw_batches_and_cascades_are_counted(start_agent, create_contacts, database):
    agent = start_agent(f'{LIMIT_RULE}\nopen = ["{BANK_ACCOUNT}"]')
    contacts = create_contacts(5)
    database.create(BANK_ACCOUNT, acc_number="1", partner_id=contacts[2])

    agent.execute_kw(CONTACT, "unlink", [contacts[0]])
    agent.odoo_batch(steps=[{"tool": "odoo_unlink", "arguments": {"model": CONTACT, "ids": [contacts[1]]}}])
    agent.odoo_unlink(model=CONTACT, ids=[contacts[2]])

    expect_approval_request(lambda: agent.odoo_unlink(model=CONTACT, ids=contacts[3:]), "4 already counted")


def test_approved_deletion_is_not_counted(agent, delete_contacts, open_approval_page):
    delete_contacts(agent, 3)
    error = expect_approval_request(lambda: delete_contacts(agent, 3))

    approver = open_approval_page(error)
    assert "delete 3 records, which exceeds the limit of 5 in one hour" in approver.page_text
    approver.submit_decision("approve")

    assert len(agent.odoo_job(job=error["job"])["result"]["ids"]) == 3
    assert delete_contacts(agent, 2)["ids"]


def test_deletion_that_waits_for_an_ask_rule_is_not_counted(agent, start_agent, delete_contacts):
    expect_approval_request(lambda: delete_contacts(start_agent(f'{LIMIT_RULE}\nask = ["*:unlink"]'), 5))

    assert delete_contacts(agent, 5)["ids"]


def test_dry_run_reports_the_limit_and_is_not_counted(agent, delete_contacts):
    delete_contacts(agent, 5, dry_run=True)
    delete_contacts(agent, 5)

    assert "limit of 5 in one hour" in delete_contacts(agent, 1, dry_run=True)["note"]


def test_deletion_that_odoo_rejects_is_not_counted(agent, delete_contacts, fake_odoo):
    fake_odoo.reject_call("unlink", "The contact is in use.")
    with expect_error("rejected"):
        delete_contacts(agent, 5)

    assert delete_contacts(agent, 5)["ids"]


def test_deletion_with_an_unknown_outcome_is_counted(agent, delete_contacts, fake_odoo):
    fake_odoo.drop_response("unlink")
    with expect_error("outcome_unknown"):
        delete_contacts(agent, 5)

    expect_approval_request(lambda: delete_contacts(agent, 1))


def test_undo_of_a_creation_is_neither_limited_nor_counted(agent, delete_contacts):
    delete_contacts(agent, 3)
    change = agent.odoo_create(model=CONTACT, records=[{"name": "New"}] * 5)["change"]

    assert agent.odoo_undo(change=change)["deleted"] == {CONTACT: 5}
    assert delete_contacts(agent, 2)["ids"]


def test_deletion_in_progress_is_counted(agent, delete_contacts, fake_odoo, thread_pool):
    blocker = fake_odoo.block_call("unlink")
    first_call = thread_pool.submit(delete_contacts, agent, 3)
    blocker.wait_for_request()

    expect_approval_request(lambda: delete_contacts(agent, 3))
    blocker.release()
    assert first_call.result()["ids"]


def test_concurrent_deletions_stay_within_the_limit(agent, start_agent, create_contacts, thread_pool):
    replicas = [agent, start_agent(LIMIT_RULE)] * 4
    calls = [partial(replica.odoo_unlink, model=CONTACT, ids=create_contacts(1)) for replica in replicas]

    errors = [future.exception() for future in [thread_pool.submit(call) for call in calls]]

    assert [error.error["error"] for error in errors if isinstance(error, ToolCallError)] == ["needs_approval"] * 3
