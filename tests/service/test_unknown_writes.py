"""A write that has no response stays locked while Odoo may commit it, and is recorded before it is sent."""

import itertools
import sqlite3
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from app.data_io.importing import committing
from app.errors import StoreUnavailableError
from app.odoo.pool import RequestPool
from app.storage import LocalStore, locks
from app.storage.sqlite import SqliteDatabase
from app.undo import writer
from tests.support.fake_odoo.schema import CONTACT, ORDER, TAG
from tests.support.service import expect_error

CREATE_ARGUMENTS = {"model": TAG, "values": {"name": "Gold"}}
CREATE_STEP = {"tool": "odoo_create", "arguments": CREATE_ARGUMENTS}
LOCKED_MESSAGE = "Odoo may still commit it"


@pytest.fixture
def time_out_call(start_agent, fake_odoo):
    """A function that calls `tool` until Odoo's blocked `method` times out, and returns the error and the blocker."""

    def time_out_call(tool, arguments, method="create", **settings):
        blocker = fake_odoo.block_call(method)
        agent = start_agent(odoo_timeout=1, **settings)
        with expect_error("outcome_unknown", LOCKED_MESSAGE, "300 seconds") as error:
            agent.call_tool(tool, {"arguments": arguments})
        return error, blocker, agent

    return time_out_call


@pytest.fixture
def tag(database):
    return database.create(TAG, name="Silver", color=1)


def build_import_arguments(row_count):
    return {"model": TAG, "format": "csv", "data": "\n".join(["name", *(f"Tag {row}" for row in range(row_count))])}


def test_timed_out_button_locks_its_record_until_odoo_responds(time_out_call, agent, database, create_contacts, tag):
    order = database.create(ORDER, partner_id=create_contacts(1)[0])
    arguments = {"model": ORDER, "ids": [order], "method": "Confirm"}
    error, blocker, _ = time_out_call("odoo_call_method", arguments, "action_confirm")

    with expect_error("rate_limited", LOCKED_MESSAGE) as lock_error:
        agent.odoo_write(model=ORDER, ids=[order], values={"client_order_ref": "A"})
    assert 0 < lock_error["retry_after"] <= 300
    assert agent.odoo_read(model=ORDER, ids=[order], fields=["state"])["records"][0]["state"] == "draft"
    agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})

    blocker.release()
    assert agent.odoo_job(job=error["job"])["status"] == "done"
    agent.odoo_write(model=ORDER, ids=[order], values={"client_order_ref": "A"})


def test_timed_out_create_is_not_repeated_with_any_key(time_out_call, agent, fake_odoo, database):
    error, blocker, _ = time_out_call("odoo_create", CREATE_ARGUMENTS | {"idempotency_key": "k"})

    for key in ({"idempotency_key": "k"}, {}):
        with expect_error("outcome_unknown", LOCKED_MESSAGE):
            agent.odoo_create(**CREATE_ARGUMENTS, **key)
    with expect_error("rate_limited", LOCKED_MESSAGE):
        agent.odoo_create(**CREATE_ARGUMENTS, idempotency_key="new")
    with expect_error("rate_limited", LOCKED_MESSAGE):
        agent.odoo_batch(steps=[CREATE_STEP])
    assert fake_odoo.count_calls("create") == 1

    blocker.release()
    result = agent.odoo_job(job="k")["result"]
    assert (result["ids"], result["change"]) == (database.search(TAG), error["change"])
    assert agent.odoo_create(**CREATE_ARGUMENTS, idempotency_key="k") == result
    assert "sent earlier" in agent.odoo_create(**CREATE_ARGUMENTS)["note"]
    agent.odoo_undo(change=error["change"])
    assert database.search(TAG) == []


def test_timed_out_write_frees_its_pool_slot_and_blocks_no_other_create(time_out_call, database):
    _, _, agent = time_out_call("odoo_create", CREATE_ARGUMENTS, odoo_pool_size=1)

    agent.odoo_create(model=TAG, values={"name": "Bronze"})
    assert database.read_column(TAG, "name") == ["Bronze"]


def test_batch_stops_after_a_late_response_and_resumes_with_its_key(time_out_call, agent, database):
    steps = [CREATE_STEP, {"tool": "odoo_create", "arguments": {"model": TAG, "values": {"name": "Bronze"}}}]
    error, blocker, _ = time_out_call("odoo_batch", {"steps": steps})

    blocker.release()
    with expect_error("interrupted", "ODOO_TIMEOUT", "To resume"):
        agent.odoo_job(job=error["job"])
    assert database.read_column(TAG, "name") == ["Gold"]

    agent.odoo_batch(steps=steps, idempotency_key=error["job"])
    assert database.read_column(TAG, "name") == ["Gold", "Bronze"]


def test_batch_with_a_lost_response_does_not_repeat_its_earlier_steps(agent, fake_odoo, database, tag):
    steps = [CREATE_STEP, {"tool": "odoo_create", "arguments": {"model": CONTACT, "values": {"name": "Ann"}}}]
    fake_odoo.drop_response("create", skip=1)
    with expect_error("outcome_unknown", LOCKED_MESSAGE):
        agent.odoo_batch(steps=steps, idempotency_key="k")

    with expect_error("rate_limited", LOCKED_MESSAGE):
        agent.odoo_batch(steps=steps, idempotency_key="new")
    assert database.read_column(TAG, "name") == ["Silver", "Gold"]


def test_lost_write_is_locked_for_the_commit_timeout_and_can_then_be_undone(
    start_agent, fake_odoo, database, tag, monkeypatch
):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.1)
    agent = start_agent(odoo_commit_timeout=0.001)
    fake_odoo.drop_response("write")
    with expect_error("outcome_unknown", "stay locked for 1 seconds") as error:
        agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})
    assert database.read_column(TAG, "color") == [2]

    undo_result = start_agent(odoo_commit_timeout=1e-9).odoo_undo(change=error["change"])
    assert "no recorded outcome" in undo_result["note"]
    assert database.read_column(TAG, "color") == [1]


def test_rejected_write_leaves_no_lock(agent, fake_odoo, database, tag):
    fake_odoo.reject_call("write", "The colour is reserved")
    with expect_error("rejected"):
        agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})

    agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})
    assert database.read_column(TAG, "color") == [2]


def test_undo_of_a_lost_create_says_what_it_cannot_know(agent, fake_odoo, database):
    fake_odoo.drop_response("create")
    with expect_error("outcome_unknown") as error:
        agent.odoo_create(**CREATE_ARGUMENTS)

    with expect_error("rejected", "ids are unknown"):
        agent.odoo_undo(change=error["change"])
    assert database.read_column(TAG, "name") == ["Gold"]


@pytest.mark.parametrize("key", [{}, {"idempotency_key": "k"}], ids=["no key", "key"])
def test_write_is_not_sent_if_its_lock_is_lost_while_it_waits_for_a_slot(
    agent, fake_odoo, tag, tmp_path, monkeypatch, key
):
    acquire_slot = RequestPool.acquire_slot

    def expire_locks_after_audit_line(pool):
        if any(event["event"] == "write" for event in events):
            with closing(sqlite3.connect(tmp_path / "data/counters.sqlite", autocommit=True)) as connection:
                connection.execute("DELETE FROM entries WHERE key LIKE 'turn:%'")
        return acquire_slot(pool)

    monkeypatch.setattr(RequestPool, "acquire_slot", expire_locks_after_audit_line)
    with capture_logs() as events, expect_error("internal", "locks have expired"):
        agent.odoo_write(model=TAG, ids=[tag], values={"color": 2}, **key)
    assert fake_odoo.count_calls("write") == 0


def test_audit_line_precedes_the_request_and_shares_its_change_id(agent, fake_odoo, thread_pool, tag):
    blocker = fake_odoo.block_call("write")
    with capture_logs() as events:
        call = thread_pool.submit(agent.odoo_write, model=TAG, ids=[tag], values={"color": 2}, idempotency_key="k")
        blocker.wait_for_request()
        [write_line] = (event for event in events if event["event"] == "write")
        blocker.release()
        change_id = call.result()["change"]

    [call_line] = (event for event in events if event["event"] == "call")
    assert (write_line["method"], write_line["change"]) == ("write", change_id)
    for name in ("request_id", "caller", "tool", "change", "changes"):
        assert write_line[name] == call_line[name]


def test_write_stays_undoable_if_the_store_fails_after_the_commit(agent, fake_odoo, database, tag, monkeypatch):
    put_fenced = LocalStore.put_fenced

    async def fail_after_commit(*arguments):
        if fake_odoo.count_calls("write"):
            raise StoreUnavailableError("The disk is full.")
        return await put_fenced(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "put_fenced", fail_after_commit)
        result = agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})
    assert "store did not answer" in result["note"]

    agent.odoo_undo(change=result["change"])
    assert database.read_column(TAG, "color") == [1]


def test_create_is_undoable_from_its_first_store_write_after_the_commit(agent, fake_odoo, database, monkeypatch):
    put_fenced, late_write_count = LocalStore.put_fenced, itertools.count()

    async def fail_after_first_late_write(*arguments):
        if fake_odoo.count_calls("create") and next(late_write_count):
            raise StoreUnavailableError("The disk is full.")
        return await put_fenced(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "put_fenced", fail_after_first_late_write)
        result = agent.odoo_create(**CREATE_ARGUMENTS)

    assert "not read back" in agent.odoo_undo(change=result["change"])["note"]
    assert database.search(TAG) == []


def test_write_stays_undoable_if_reading_it_back_fails(agent, fake_odoo, thread_pool, database, tag):
    blocker = fake_odoo.block_call("write")
    call = thread_pool.submit(agent.odoo_write, model=TAG, ids=[tag], values={"color": 2})
    blocker.wait_for_request()
    for method in ("read", "search_read", "web_search_read"):
        for skip in range(2):
            fake_odoo.reject_call(method, "A module is being updated", skip=skip)
    blocker.release()
    assert "could not be read" in call.result()["note"]

    fake_odoo._faults.clear()
    agent.odoo_undo(change=call.result()["change"])
    assert database.read_column(TAG, "color") == [1]


def test_import_stores_a_linear_amount_and_is_undone_from_its_parts(agent, fake_odoo, database, monkeypatch):
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 1)
    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 500)
    put_fenced, stored_sizes = LocalStore.put_fenced, []

    async def measure_entry(store, key, value, *arguments):
        if key.startswith("change"):
            stored_sizes.append(len(value))
        return await put_fenced(store, key, value, *arguments)

    monkeypatch.setattr(LocalStore, "put_fenced", measure_entry)
    fake_odoo.drop_response("create", skip=30)
    with expect_error("outcome_unknown") as error:
        agent.data_import(**build_import_arguments(40))
    assert max(stored_sizes) < 2000

    result = agent.odoo_undo(change=error["change"])
    assert "create 1 res.partner.category" in result["note"]
    assert database.read_column(TAG, "name") == ["Tag 30"]


def test_store_failure_between_two_steps_says_how_to_resume(agent, fake_odoo, database, monkeypatch):
    steps = [CREATE_STEP, {"tool": "odoo_create", "arguments": {"model": TAG, "values": {"name": "Bronze"}}}]
    acquire_locks = LocalStore.acquire_locks

    async def fail_after_first_step(*arguments):
        if fake_odoo.count_calls("create"):
            raise StoreUnavailableError("The disk is full.")
        return await acquire_locks(*arguments)

    with monkeypatch.context() as patch, expect_error("interrupted", "store failed", "To resume"):
        patch.setattr(LocalStore, "acquire_locks", fail_after_first_step)
        agent.odoo_batch(steps=steps, idempotency_key="k")

    agent.odoo_batch(steps=steps, idempotency_key="k")
    assert database.read_column(TAG, "name") == ["Gold", "Bronze"]


def test_small_write_takes_few_store_operations(agent, tag, monkeypatch):
    execute_transaction, durable_flags = SqliteDatabase.execute_transaction, []

    def count_transaction(sqlite_database, *arguments, **parameters):
        durable_flags.append(sqlite_database._is_durable)
        return execute_transaction(sqlite_database, *arguments, **parameters)

    agent.odoo_write(model=TAG, ids=[tag], values={"color": 2})
    monkeypatch.setattr(SqliteDatabase, "execute_transaction", count_transaction)
    agent.odoo_write(model=TAG, ids=[tag], values={"color": 3})

    assert len(durable_flags) <= 10
    assert sum(durable_flags) <= 3
