"""A change that needs approval runs once, as displayed on the approval page, if the approver is authorized."""

from hashlib import sha256

import pytest
from structlog.testing import capture_logs

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, ORDER
from tests.support.service import AgentClient, expect_error

IBAN = "IT60X0542811101000000123456"


@pytest.fixture
def vendor(database):
    return database.create(CONTACT, name="Acme Supplies")


@pytest.fixture
def account_arguments(vendor):
    """The arguments of an `odoo_create` call that requires approval under the default policy."""
    return {"model": BANK_ACCOUNT, "values": {"partner_id": vendor, "acc_number": IBAN}}


@pytest.fixture
def request_account(account_arguments):
    """A function that requests a new bank account through `agent`, and returns the `needs_approval` error."""

    def request_account(agent, **arguments):
        return expect_approval_request(lambda: agent.odoo_create(**account_arguments, **arguments))

    return request_account


def test_pending_request_changes_nothing_and_reports_its_url(agent, start_agent, request_account, database):
    error = request_account(agent)

    assert database.search(BANK_ACCOUNT) == []
    assert IBAN not in error["summary"] and "Acme" not in error["summary"]
    replica = start_agent(mcp_wait_seconds=0.001)
    status = replica.odoo_job(job=error["job"])
    assert (status["status"], status["url"]) == ("awaiting_approval", error["url"].replace(agent.url, replica.url))


def test_repeated_call_returns_the_pending_request(agent, request_account):
    assert request_account(agent) == request_account(agent)
    assert len(agent.odoo_job()["jobs"]) == 1


def test_dry_run_creates_no_request(agent, account_arguments, database):
    agent.odoo_create(**account_arguments, dry_run=True)

    assert agent.odoo_job()["jobs"] == database.search(BANK_ACCOUNT) == []


def test_page_requires_a_sign_in(agent, request_account, browser, database):
    url = request_account(agent)["url"]

    responses = [browser.get(url), *(browser.post(url, data={"decision": value}) for value in ("approve", "decline"))]

    assert [response.status_code for response in responses] == [200, 401, 401]
    assert not any(IBAN in response.text for response in responses)
    assert database.search(BANK_ACCOUNT) == []


def test_page_shows_the_values_before_and_after(start_agent, open_approval_page, database):
    agent = start_agent('ask = ["res.partner:write"]')
    contact = database.create(CONTACT, name="<b>Acme</b>", function="Buyer")

    error = expect_approval_request(lambda: agent.odoo_write(model=CONTACT, ids=[contact], values={"function": "CEO"}))

    approver = open_approval_page(error)
    assert "Job Position" in approver.page_text and "Buyer → CEO" in approver.page_text
    assert "<b>Acme</b>" in approver.page_text and "<b>Acme</b>" not in approver.response.text


def test_approved_call_runs_once_with_the_callers_rights(agent, request_account, open_approval_page, fake_odoo):
    error = request_account(agent)
    approver = open_approval_page(error, fake_odoo.create_user("ann"))
    assert IBAN in approver.page_text and "Acme Supplies" in approver.page_text

    assert [approver.submit_decision("approve").status_code for _ in range(2)] == [200, 410]

    assert [call.login for call in fake_odoo.calls if call.method == "create"] == ["admin"]
    assert agent.odoo_job(job=error["job"])["result"]["ids"] == fake_odoo.database.search(BANK_ACCOUNT)


def test_key_replays_the_approved_result(agent, request_account, account_arguments, open_approval_page, database):
    open_approval_page(request_account(agent, idempotency_key="k")).submit_decision("approve")

    assert agent.odoo_create(**account_arguments, idempotency_key="k")["ids"] == database.search(BANK_ACCOUNT)


def test_approval_does_not_cover_a_later_identical_call(agent, request_account, open_approval_page, database):
    error = request_account(agent)
    open_approval_page(error).submit_decision("approve")

    assert request_account(agent)["job"] != error["job"]
    assert database.read_column(BANK_ACCOUNT, "acc_number") == [IBAN]


def test_concurrent_approvals_on_two_replicas_run_the_call_once(
    thread_pool, agent, start_agent, request_account, open_approval_page, database
):
    error = request_account(agent)
    urls = [error["url"], error["url"].replace(agent.url, start_agent().url)]
    approver = open_approval_page(error)

    responses = list(thread_pool.map(lambda url: approver.submit_decision("approve", url), urls * 2))

    assert sum(response.is_success for response in responses) == 1
    assert database.read_column(BANK_ACCOUNT, "acc_number") == [IBAN]


def test_declined_request_cannot_be_approved(agent, request_account, open_approval_page, database):
    error = request_account(agent)
    approver = open_approval_page(error)

    assert [approver.submit_decision(decision).status_code for decision in ("decline", "approve")] == [200, 410]
    assert agent.odoo_job(job=error["job"])["status"] == "declined"
    assert database.search(BANK_ACCOUNT) == []


def test_cancelled_request_cannot_be_approved(agent, request_account, open_approval_page, database):
    error = request_account(agent)
    approver = open_approval_page(error)

    assert agent.odoo_job(job=error["job"], cancel=True)["status"] == "cancelled"
    assert approver.submit_decision("approve").status_code == 410
    assert database.search(BANK_ACCOUNT) == []


@pytest.mark.parametrize("values", [{"function": "CFO"}, {"ref": "other"}], ids=["same field", "other field"])
def test_approval_fails_if_the_record_has_changed(start_agent, vendor, open_approval_page, fake_odoo, values):
    agent = start_agent('ask = ["res.partner:write"]')
    error = expect_approval_request(lambda: agent.odoo_write(model=CONTACT, ids=[vendor], values={"function": "CEO"}))
    approver = open_approval_page(error)
    fake_odoo.database.write(CONTACT, [vendor], **values)

    assert approver.submit_decision("approve").status_code == 409
    with expect_error("rejected"):
        agent.odoo_job(job=error["job"])
    assert fake_odoo.count_calls("write") == 0


def test_approval_fails_if_the_domain_matches_more_records(start_agent, create_contacts, open_approval_page, fake_odoo):
    agent = start_agent("max_records = 1")
    create_contacts(2, ref="old")
    arguments = {"model": CONTACT, "domain": [["ref", "=", "old"]], "values": {"function": "CEO"}}
    approver = open_approval_page(expect_approval_request(lambda: agent.odoo_write(**arguments)))
    create_contacts(1, ref="old")

    assert approver.submit_decision("approve").status_code == 409
    assert fake_odoo.count_calls("write") == 0


def test_stale_request_is_replaced_when_the_call_is_repeated(
    agent, vendor, request_account, open_approval_page, database
):
    stale_error = request_account(agent)
    database.write(CONTACT, [vendor], name="Renamed Supplies")

    error = request_account(agent)

    assert error["url"] != stale_error["url"]
    assert "Renamed Supplies" in open_approval_page(error).page_text


@pytest.mark.parametrize(
    "user_options",
    [{"is_portal": True}, {"denied": ["res.partner.bank:create"]}],
    ids=["portal user", "no access right"],
)
def test_unauthorized_user_cannot_view_or_approve_request(
    agent, request_account, open_approval_page, fake_odoo, user_options
):
    approver = open_approval_page(request_account(agent), fake_odoo.create_user("ann", **user_options))

    assert approver.response.status_code == 401 and IBAN not in approver.response.text
    assert approver.submit_decision("approve").status_code == 401
    assert fake_odoo.count_calls("create") == 0


def test_only_a_listed_approver_can_approve(start_agent, request_account, open_approval_page, fake_odoo):
    error = request_account(start_agent('approvers = ["Ann"]'))

    assert open_approval_page(error).response.status_code == 403
    assert open_approval_page(error, fake_odoo.create_user("ann")).submit_decision("approve").status_code == 200


def test_agent_token_cannot_approve_even_if_it_is_an_api_key(
    start_agent, request_account, open_approval_page, fake_odoo
):
    error = request_account(start_agent(mcp_token=fake_odoo.admin.api_key))

    assert open_approval_page(error, fake_odoo.admin).response.status_code == 403


def test_sign_in_is_valid_only_for_its_own_request(agent, request_account, open_approval_page, database):
    approver = open_approval_page(request_account(agent, idempotency_key="first"))
    other_url = request_account(agent, idempotency_key="second")["url"]

    assert approver.submit_decision("approve", other_url).status_code == 401
    assert database.search(BANK_ACCOUNT) == []


@pytest.mark.parametrize("headers", [{"Origin": "https://other.example"}, {"Sec-Fetch-Site": "cross-site"}], ids=str)
def test_cross_site_decision_is_rejected(agent, request_account, open_approval_page, database, headers):
    approver = open_approval_page(request_account(agent))

    assert approver.submit_decision("approve", **headers).status_code == 403
    assert database.search(BANK_ACCOUNT) == []


def test_request_of_a_revoked_token_cannot_be_approved(
    start_agent, transport, request_account, open_approval_page, database
):
    url = start_agent(f'[tokens.bot]\nsha256 = "{sha256(b"bot-token").hexdigest()}"').url
    error = request_account(AgentClient(url, "bot-token", transport=transport))
    approver = open_approval_page(error)

    replica_without_token = start_agent(mcp_token="other-token")

    assert approver.submit_decision("approve", error["url"].replace(url, replica_without_token.url)).status_code == 410
    assert database.search(BANK_ACCOUNT) == []


def test_call_of_an_odoo_key_caller_runs_when_it_polls_the_approved_job(
    start_agent, transport, request_account, open_approval_page, fake_odoo
):
    user = fake_odoo.create_user("ann")
    agent = AgentClient(start_agent(mcp_accept_odoo_keys=True).url, f"{user.login}:{user.api_key}", transport=transport)
    error = request_account(agent)
    assert open_approval_page(error, user).response.status_code == 403

    assert open_approval_page(error).submit_decision("approve").status_code == 202
    assert fake_odoo.count_calls("create") == 0

    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert [call.login for call in fake_odoo.calls if call.method == "create"] == ["ann"]


def test_no_approval_is_requested_if_odoo_would_deny_the_caller(start_agent, account_arguments, fake_odoo):
    agent = start_agent(user=fake_odoo.create_user("ann", denied=["res.partner.bank:create"]))

    with expect_error("access_denied"):
        agent.odoo_create(**account_arguments)


def test_approved_button_is_pressed(start_agent, vendor, open_approval_page, database):
    agent = start_agent('ask = ["sale.order:action_confirm"]')
    order = database.create(ORDER, name="S00042", partner_id=vendor)
    error = expect_approval_request(lambda: agent.odoo_call_method(model=ORDER, ids=[order], method="Confirm"))
    approver = open_approval_page(error)
    assert "Confirm" in approver.page_text and "S00042" in approver.page_text
    assert database.read_column(ORDER, "state") == ["draft"]

    approver.submit_decision("approve")
    assert database.read_column(ORDER, "state") == ["sale"]


def test_whole_import_awaits_approval_if_one_row_requires_it(agent, open_approval_page, fake_odoo):
    url = agent.upload_file(f"name,bank_ids/acc_number\nFirst,\nSecond,{IBAN}".encode())
    error = expect_approval_request(lambda: agent.data_import(model=CONTACT, format="csv", data=url))
    assert fake_odoo.count_calls("create") == 0

    open_approval_page(error).submit_decision("approve")
    assert agent.odoo_job(job=error["job"])["result"]["created"] == 2
    assert fake_odoo.database.read_column(BANK_ACCOUNT, "acc_number") == [IBAN]


def test_audit_record_names_the_approver(agent, request_account, open_approval_page, fake_odoo):
    with capture_logs() as events:
        open_approval_page(request_account(agent), fake_odoo.create_user("ann")).submit_decision("approve")

    records = [event for event in events if event["event"] == "call" and event.get("tool") == "odoo_create"]
    assert [(record["outcome"], record.get("approver"), len(record["changes"])) for record in records] == [
        ("needs_approval", None, 0),
        ("ok", "ann", 1),
    ]
