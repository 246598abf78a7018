"""A slow call continues as a job, which can be polled, joined by a duplicate call, cancelled and resumed."""

import pytest

from tests.support.fake_odoo.schema import TAG
from tests.support.service import expect_error

# The smallest import that takes two transactions. The header is row 1, so the first transaction has the rows 2-1001.
NAMES = [f"Tag {index}" for index in range(1001)]
IMPORT_ARGUMENTS = {"model": TAG, "format": "csv", "data": "\n".join(["name", *NAMES])}
CREATE_ARGUMENTS = {"model": TAG, "values": {"name": "Gold"}}


@pytest.fixture
def no_wait_agent(start_agent):
    """The MCP client of a replica that returns `running` immediately. The `agent` fixture waits for the result."""
    return start_agent(mcp_wait_seconds=0.001)


@pytest.fixture
def start_blocked_job(no_wait_agent, fake_odoo):
    """A function that calls `tool` while Odoo blocks a `method` request, and returns the job id and the blocker."""

    def start_blocked_job(tool, arguments, method="create", skip=0):
        gate = fake_odoo.block_call(method, skip=skip)
        response = no_wait_agent.call_tool(tool, {"arguments": arguments})
        assert response["status"] == "running"
        gate.wait_for_request()
        return response["job"], gate

    return start_blocked_job


@pytest.fixture
def cancelled_import(start_blocked_job, no_wait_agent, agent):
    """The status of an import that was cancelled during its first transaction."""
    job, gate = start_blocked_job("data_import", IMPORT_ARGUMENTS)
    assert no_wait_agent.odoo_job(job=job, cancel=True)["status"] == "running"
    gate.release()
    return agent.odoo_job(job=job)


def test_slow_write_returns_a_job_and_continues(start_blocked_job, no_wait_agent, agent, database):
    job, gate = start_blocked_job("odoo_create", CREATE_ARGUMENTS)
    assert no_wait_agent.odoo_job(job=job) == {"job": job, "status": "running"}

    gate.release()
    status = agent.odoo_job(job=job)
    assert status["status"] == "done"
    assert [status["result"]["records"][0]["name"]] == database.read_column(TAG, "name") == ["Gold"]


def test_slow_read_returns_a_job_with_its_result(start_blocked_job, agent, database):
    tag = database.create(TAG, name="Gold")
    job, gate = start_blocked_job("odoo_search_read", {"model": TAG, "fields": ["name"]}, "web_search_read")

    gate.release()
    assert agent.odoo_job(job=job)["result"]["records"] == [{"id": tag, "name": "Gold"}]


def test_failed_job_reports_the_error_of_its_call(start_blocked_job, agent, fake_odoo, database):
    tag = database.create(TAG, name="Gold")
    job, gate = start_blocked_job("odoo_write", {"model": TAG, "ids": [tag], "values": {"color": 3}}, "write")
    fake_odoo.admin.denied.add(f"{TAG}:write")

    gate.release()
    with expect_error("access_denied"):
        agent.odoo_job(job=job)
    assert [summary["status"] for summary in agent.odoo_job()["jobs"]] == ["failed"]


def test_idempotency_key_is_the_job_id(start_blocked_job, no_wait_agent, fake_odoo):
    arguments = CREATE_ARGUMENTS | {"idempotency_key": "k"}
    job, _ = start_blocked_job("odoo_create", arguments)

    assert job == no_wait_agent.odoo_create(**arguments)["job"] == "k"
    assert fake_odoo.count_calls("create") == 1


def test_repeated_call_joins_the_running_job(start_blocked_job, no_wait_agent, agent, database):
    job, gate = start_blocked_job("odoo_create", CREATE_ARGUMENTS)

    assert no_wait_agent.odoo_create(**CREATE_ARGUMENTS)["job"] == job
    gate.release()
    assert agent.odoo_job(job=job)["result"]["ids"] == database.search(TAG)


def test_call_with_other_arguments_does_not_join_the_running_job(start_blocked_job, agent, database):
    start_blocked_job("odoo_create", CREATE_ARGUMENTS)

    agent.odoo_create(model=TAG, values={"name": "Silver"})
    assert database.read_column(TAG, "name") == ["Silver"]


def test_running_import_reports_its_progress(start_blocked_job, no_wait_agent):
    job, _ = start_blocked_job("data_import", IMPORT_ARGUMENTS, skip=1)

    assert no_wait_agent.odoo_job(job=job)["progress"] == {"done": 1000, "total": 1001}


def test_recent_jobs_are_listed_newest_first(start_blocked_job, no_wait_agent, agent):
    first_job, gate = start_blocked_job("odoo_create", CREATE_ARGUMENTS)
    gate.release()
    agent.odoo_job(job=first_job)
    second_job, _ = start_blocked_job("data_import", {"model": TAG, "format": "csv", "data": "name\nSilver"})

    jobs = no_wait_agent.odoo_job()["jobs"]
    assert [(job["job"], job["tool"], job["model"], job["status"]) for job in jobs] == [
        (second_job, "data_import", TAG, "running"),
        (first_job, "odoo_create", TAG, "done"),
    ]


def test_job_is_not_visible_to_another_user(start_blocked_job, start_agent, fake_odoo):
    job, _ = start_blocked_job("odoo_create", CREATE_ARGUMENTS)
    other_agent = start_agent(user=fake_odoo.create_user("ann"))

    assert other_agent.odoo_job()["jobs"] == []
    with expect_error("not_found"):
        other_agent.odoo_job(job=job, cancel=True)


def test_cancel_requires_a_job_id(agent):
    with expect_error("invalid_input", "job"):
        agent.odoo_job(cancel=True)


def test_cancelling_a_completed_job_returns_its_result(agent):
    result = agent.odoo_create(**CREATE_ARGUMENTS, idempotency_key="k")

    status = agent.odoo_job(job="k", cancel=True)
    assert (status["status"], status["result"]) == ("done", result)


def test_cancelled_read_stops_without_waiting_for_odoo(start_blocked_job, agent):
    job, _ = start_blocked_job("odoo_search_read", {"model": TAG}, "web_search_read")

    assert agent.odoo_job(job=job, cancel=True)["status"] == "cancelled"


def test_cancelled_import_stops_between_transactions(cancelled_import, database):
    assert cancelled_import["status"] == "cancelled"
    assert cancelled_import["account"]["committed_rows"] == "2-1001"
    assert database.read_column(TAG, "name") == NAMES[:1000]


def test_cancelled_import_resumes_only_with_its_job_id_as_the_key(cancelled_import, agent, database):
    with expect_error("interrupted", "idempotency_key"):
        agent.data_import(**IMPORT_ARGUMENTS)

    assert agent.data_import(**IMPORT_ARGUMENTS, idempotency_key=cancelled_import["job"])["created"] == 1001
    assert database.read_column(TAG, "name") == NAMES


def test_import_with_a_lost_response_reports_unknown_rows_and_is_not_resumed(agent, fake_odoo, database):
    fake_odoo.drop_response("create", skip=1)

    for _ in range(2):
        with expect_error("outcome_unknown") as error:
            agent.data_import(**IMPORT_ARGUMENTS, idempotency_key="k")
        assert (error["committed_rows"], error["unknown_rows"]) == ("2-1001", "1002")
    assert database.read_column(TAG, "name") == NAMES


def test_import_resumes_after_a_rejected_transaction_and_is_undone_as_a_whole(start_agent, fake_odoo, database):
    agent = start_agent("max_records = 2000")
    fake_odoo.reject_call("create", "The name is reserved", skip=1)
    with expect_error("rejected", "The name is reserved") as error:
        agent.data_import(**IMPORT_ARGUMENTS, idempotency_key="k")
    assert (error["committed_rows"], error["rows"][0]["row"]) == ("2-1001", 1002)

    result = agent.data_import(**IMPORT_ARGUMENTS, idempotency_key="k")
    assert database.read_column(TAG, "name") == NAMES

    agent.odoo_undo(change=result["change"])
    assert database.search(TAG) == []


def test_write_waits_for_the_lock_on_its_record(start_blocked_job, no_wait_agent, agent, fake_odoo, database):
    tag = database.create(TAG, name="Gold", color=1)
    _, gate = start_blocked_job("odoo_write", {"model": TAG, "ids": [tag], "values": {"color": 2}}, "write")
    second_job = no_wait_agent.odoo_write(model=TAG, ids=[tag], values={"color": 3})["job"]
    assert fake_odoo.count_calls("write") == 1

    gate.release()
    [change] = agent.odoo_job(job=second_job)["result"]["changes"]
    assert (change["before"], change["after"]) == ({"color": 2}, {"color": 3})
