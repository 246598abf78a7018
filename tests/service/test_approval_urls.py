"""`odoo_job` waits on an approval request only if a response has already given the caller its URL."""

import pytest

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT
from tests.support.service import wait_until


@pytest.fixture
def account_arguments(create_contacts):
    """The arguments of an `odoo_create` that needs approval."""
    return {"model": BANK_ACCOUNT, "values": {"acc_number": "IBAN-A", "partner_id": create_contacts(1)[0]}}


def test_poll_waits_on_the_url_of_an_error(agent, account_arguments, open_approval_page, thread_pool):
    error = expect_approval_request(lambda: agent.odoo_create(**account_arguments))

    poll = thread_pool.submit(agent.odoo_job, job=error["job"])
    with pytest.raises(TimeoutError):
        poll.result(timeout=0.5)
    open_approval_page(error).submit_decision("approve")

    assert poll.result(timeout=20)["status"] == "done"


def test_poll_returns_a_url_that_arose_after_an_early_response(
    agent, start_agent, account_arguments, fake_odoo, thread_pool
):
    early_agent = start_agent(mcp_wait_seconds=0.01)
    blocker = fake_odoo.block_call("has_access")
    job = early_agent.call_tool("odoo_create", {"arguments": account_arguments})["job"]
    blocker.release()
    wait_until(lambda: agent.odoo_job()["jobs"][0]["status"] == "awaiting_approval")

    assert thread_pool.submit(agent.odoo_job, job=job).result(timeout=20)["url"]  # The poll's timeout is 45 seconds.
