"""A slow call continues as a job after its client disconnects, and any replica reports the job's commits."""

import json
import signal

import httpx
import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request
from tests.support.odoo import make_unique_name
from tests.support.proxy import build_rpc_error
from tests.support.service import SHORT_LEASE_COMMAND, expect_error, is_port_open, serve_in_subprocess, wait_until

pytestmark = LAST_ODOO
ROW_COUNT = 2500  # An import of this many rows takes three transactions.


class TagImport:
    """An import of `ROW_COUNT` partner tags. Each tag's name identifies its row."""

    def __init__(self, odoo):
        self.odoo, self.name = odoo, make_unique_name()
        rows = "\n".join(f"{self.name} {row}" for row in range(2, ROW_COUNT + 2))
        self.arguments = {"model": "res.partner.category", "format": "csv", "data": f"name\n{rows}"}

    def send_call(self, agent, **options):
        return agent.data_import(**self.arguments, **options)

    def read_imported_rows(self):
        tags = self.odoo("res.partner.category", "search_read", [["name", "like", self.name]], ["name"])
        return sorted(int(tag["name"].split()[-1]) for tag in tags)


@pytest.fixture
def tag_import(odoo):
    """An import of partner tags. Tags have no unique constraint, so a row that is imported twice is detectable."""
    tag_import = TagImport(odoo)
    yield tag_import
    odoo("res.partner.category", "unlink", odoo.search_ids("res.partner.category", ["name", "like", tag_import.name]))


def stall_transaction(proxy, transaction_number):
    proxy.inject_fault("create", None, times=transaction_number - 1)
    proxy.inject_fault("create", "hang")


def read_audit_lines(process, event):
    return [line for line in map(json.loads, process.log.read_text().splitlines()) if line["event"] == event]


@pytest.fixture
def start_replica(odoo, proxy, exit_stack, tmp_path, redis):
    settings = odoo.get_account_settings() | {
        "odoo_url": proxy.url,
        "mcp_redis_url": redis.url,
        "mcp_secret_key": "k" * 32,
    }
    return lambda: exit_stack.enter_context(serve_in_subprocess(tmp_path, SHORT_LEASE_COMMAND, **settings))


def test_slow_call_responds_early_and_duplicate_joins_it(start_service, proxy, tag_import, thread_pool):
    agent, other_agent = (start_service(odoo_url=proxy.url, mcp_wait_seconds=seconds) for seconds in (1.5, "off"))
    stall_transaction(proxy, 2)
    early_response = tag_import.send_call(agent)
    wait_until(lambda: proxy.count_requests("create") == 2)

    assert early_response["status"] == "running" and tag_import.send_call(agent)["job"] == early_response["job"]
    assert agent.odoo_job(job=early_response["job"]) == {
        "job": early_response["job"],
        "status": "running",
        "progress": {"done": 1000, "total": ROW_COUNT},
    }
    join_call, poll_call = (
        thread_pool.submit(tag_import.send_call, other_agent),
        thread_pool.submit(other_agent.odoo_job, job=early_response["job"]),
    )
    agent.odoo_job(job=early_response["job"])
    proxy.release_event.set()

    assert join_call.result()["created"] == poll_call.result()["result"]["created"] == ROW_COUNT
    assert "joined" in join_call.result()["note"]
    assert tag_import.read_imported_rows() == list(range(2, ROW_COUNT + 2))


def test_slow_call_becomes_job_that_stores_result_or_error(odoo, start_service, proxy):
    agent, waiting_agent = (start_service(odoo_url=proxy.url, mcp_wait_seconds=seconds) for seconds in (0.5, 30))
    name = make_unique_name()
    calls = {
        "create": lambda: agent.odoo_create(model="res.partner", values={"name": name}),
        "web_search_read": lambda: agent.odoo_search_read(model="res.country", fields=["code"], limit=1),
        "unlink": lambda: agent.odoo_unlink(model="res.country", ids=[odoo.resolve_xml_id("base.us")]),
    }
    job_ids = []
    for method, call in calls.items():
        proxy.inject_fault(method, "hang", times=2)
        job_ids.append(call()["job"])
        wait_until(lambda method=method: proxy.count_requests(method))
        assert call()["job"] == job_ids[-1]
    proxy.release_event.set()

    assert waiting_agent.odoo_job(job=job_ids[0])["result"]["ids"] == odoo.search_ids(
        "res.partner", ["name", "=", name]
    )
    assert waiting_agent.odoo_job(job=job_ids[1])["result"]["records"]
    with expect_error("rejected"):
        waiting_agent.odoo_job(job=job_ids[2])
    recent_jobs = [(job["job"], job["status"]) for job in waiting_agent.odoo_job()["jobs"]]
    assert recent_jobs == list(zip(job_ids, ["done", "done", "failed"], strict=True))[::-1]
    with expect_error("not_found"):
        start_service(user="sales", odoo_url=proxy.url).odoo_job(job=job_ids[0])


def test_identical_calls_below_job_threshold_are_not_deduplicated(odoo, admin, thread_pool):
    name = make_unique_name()
    list(thread_pool.map(lambda _: admin.odoo_create(model="res.partner.category", values={"name": name}), range(4)))
    assert odoo.count_records("res.partner.category", ["name", "=", name]) == 4


def test_cancelled_import_stops_between_transactions_and_can_be_undone(start_service, proxy, tag_import):
    agent = start_service(odoo_url=proxy.url, mcp_wait_seconds=1, policy="[roles.default]\nmax_records = 1000")
    stall_transaction(proxy, 1)
    job = tag_import.send_call(agent)["job"]
    wait_until(lambda: proxy.count_requests("create"))
    assert agent.odoo_job(job=job, cancel=True)["status"] == "running"
    proxy.release_event.set()

    cancelled_job = wait_until(lambda: (status := agent.odoo_job(job=job))["status"] == "cancelled" and status)
    assert cancelled_job["account"]["committed_rows"] == "2-1001" and tag_import.read_imported_rows() == list(
        range(2, 1002)
    )
    agent.odoo_undo(change=cancelled_job["change"])
    wait_until(lambda: not tag_import.read_imported_rows())


def test_import_continues_after_client_disconnects(start_replica, proxy, connect_agent, tag_import):
    first_agent, second_agent = connect_agent(start_replica().url), connect_agent(start_replica().url)
    stall_transaction(proxy, 2)
    first_agent.http.timeout = 1
    with pytest.raises(httpx.ReadTimeout):
        tag_import.send_call(first_agent)
    proxy.release_event.set()

    [job] = wait_until(lambda: second_agent.odoo_job()["jobs"])
    assert second_agent.odoo_job(job=job["job"])["result"]["created"] == ROW_COUNT
    assert tag_import.read_imported_rows() == list(range(2, ROW_COUNT + 2))


def test_sigterm_interrupts_import_and_another_replica_resumes_it(
    start_replica, proxy, connect_agent, tag_import, thread_pool
):
    stopped_replica, other_agent = start_replica(), connect_agent(start_replica().url)
    stall_transaction(proxy, 2)
    pending_call = thread_pool.submit(tag_import.send_call, connect_agent(stopped_replica.url))
    wait_until(lambda: proxy.count_requests("create") == 2)
    stopped_replica.terminate()
    wait_until(lambda: not is_port_open(int(stopped_replica.url.rpartition(":")[2])))
    proxy.release_event.set()

    with expect_error("interrupted", "idempotency_key") as call_error:
        pending_call.result()
    [job] = other_agent.odoo_job()["jobs"]
    with expect_error("interrupted") as job_error:
        other_agent.odoo_job(job=job["job"])
    assert job_error == call_error
    assert job_error["committed_rows"] == "2-2001" and tag_import.read_imported_rows() == list(range(2, 2002))

    with expect_error("interrupted", "sent earlier"):  # A retry without `idempotency_key` must not restart the import.
        tag_import.send_call(other_agent)
    for _ in range(2):
        assert tag_import.send_call(other_agent, idempotency_key=job["job"])["created"] == ROW_COUNT
    assert tag_import.read_imported_rows() == list(range(2, ROW_COUNT + 2))


def test_sigkill_during_transaction_leaves_audit_lines_and_undo_and_resends_nothing(
    start_replica, proxy, connect_agent, tag_import, thread_pool
):
    killed_replica, other_replica = start_replica(), start_replica()
    other_agent = connect_agent(other_replica.url)
    stall_transaction(proxy, 2)
    thread_pool.submit(tag_import.send_call, connect_agent(killed_replica.url), idempotency_key="k")
    wait_until(lambda: proxy.count_requests("create") == 2)
    killed_replica.kill()
    proxy.release_event.set()  # Odoo commits the transaction, but no process receives the response.

    for send_request in (
        lambda: other_agent.odoo_job(job="k"),
        lambda: tag_import.send_call(other_agent, idempotency_key="k"),
    ):
        with expect_error("outcome_unknown") as job_error:
            send_request()
        assert (job_error["committed_rows"], job_error["unknown_rows"]) == ("2-1001", "1002-2001")
    wait_until(lambda: tag_import.read_imported_rows() == list(range(2, 2002)))
    assert proxy.count_requests("create") == 2

    write_lines = read_audit_lines(killed_replica, "write")
    assert [(line["job"], line["change"]) for line in write_lines] == [("k", job_error["change"])] * 2
    [call_line] = (line for line in read_audit_lines(other_replica, "call") if line.get("change"))
    assert (call_line["request_id"], call_line["outcome"]) == (write_lines[0]["request_id"], "outcome_unknown")
    assert call_line["changes"] == job_error["committed"] + job_error["unknown"]

    approval_error = expect_approval_request(lambda: other_agent.odoo_undo(change=job_error["change"]))
    Approver(approval_error["url"]).submit_decision("approve")
    assert "create 1,000 res.partner.category" in other_agent.odoo_job(job=approval_error["job"])["result"]["note"]
    assert tag_import.read_imported_rows() == list(range(1002, 2002))


def test_stalled_replica_repeats_no_step_of_a_batch_that_another_has_finished(
    odoo, start_replica, proxy, connect_agent, thread_pool
):
    stalled_replica, other_agent, name = start_replica(), connect_agent(start_replica().url), make_unique_name()
    create_step = {"tool": "odoo_create", "arguments": {"model": "res.partner.category", "values": {"name": name}}}
    steps = [
        *[create_step] * 3,
        {"tool": "odoo_search_read", "arguments": {"model": "res.country"}},
        *[create_step] * 3,
    ]
    arguments = {"steps": steps, "idempotency_key": "k"}
    proxy.inject_fault("web_search_read", "hang")
    stalled_call = thread_pool.submit(connect_agent(stalled_replica.url).odoo_batch, **arguments)
    wait_until(lambda: proxy.count_requests("create") == 3 and not proxy.pending_faults)
    stalled_replica.send_signal(signal.SIGSTOP)
    try:
        proxy.release_event.set()
        result = other_agent.odoo_batch(**arguments)
    finally:
        stalled_replica.send_signal(signal.SIGCONT)

    with expect_error("interrupted", "locks expired"):
        stalled_call.result()
    assert other_agent.odoo_batch(**arguments) == result
    assert odoo.count_records("res.partner.category", ["name", "=", name]) == 6
    assert other_agent.odoo_undo(change=result["change"])["deleted"] == {"res.partner.category": 6}


def test_import_resumes_after_sigkill_outside_transaction(start_replica, proxy, connect_agent, tag_import, thread_pool):
    killed_replica, other_agent = start_replica(), connect_agent(start_replica().url)
    tag_import.arguments["key"] = ["name"]
    proxy.inject_fault("create", None)
    proxy.inject_fault("create", build_rpc_error("psycopg2.errors.SerializationFailure", "Try again"))
    with expect_error("odoo_unavailable", "2-1001"):
        tag_import.send_call(connect_agent(killed_replica.url), idempotency_key="k")

    proxy.requests.clear()
    # The second attempt blocks on the `search_read` request that looks up the rows' keys.
    proxy.inject_fault("search_read", "hang")
    thread_pool.submit(tag_import.send_call, connect_agent(killed_replica.url), idempotency_key="k")
    wait_until(lambda: proxy.count_requests("search_read") and other_agent.odoo_job()["jobs"][0]["status"] == "running")
    killed_replica.kill()
    proxy.release_event.set()

    with expect_error("interrupted", "2-1001"):
        other_agent.odoo_job(job="k")
    assert tag_import.send_call(other_agent, idempotency_key="k")["created"] == ROW_COUNT
    assert tag_import.read_imported_rows() == list(range(2, ROW_COUNT + 2))


def test_batch_step_reads_status_running_for_its_own_job(odoo, start_service):
    agent, name = start_service(mcp_wait_seconds="off"), make_unique_name()
    create_step = {"tool": "odoo_create", "arguments": {"model": "res.partner", "values": {"name": name}}}
    steps = [create_step, {"tool": "odoo_job", "arguments": {"job": "k"}}, create_step]
    result = agent.odoo_batch(steps=steps, idempotency_key="k")
    assert (result["status"], result["steps"][1]["status"]) == ("done", "running")
    assert odoo.count_records("res.partner", ["name", "=", name]) == 2
