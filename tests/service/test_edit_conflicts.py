"""A change with several transactions doesn't overwrite what was edited in Odoo after the change was planned."""

from functools import partial

import pytest

from app.approvals import undo_limits
from app.data_io.importing import committing
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, TAG
from tests.support.scenarios import build_step
from tests.support.service import expect_error


@pytest.fixture(autouse=True)
def _small_transactions(monkeypatch):
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 2)


@pytest.fixture
def run_with_edit(fake_odoo, thread_pool):
    """A function that returns the result of `call()`, and runs `edit()` during the call's first `method` request."""

    def run_with_edit(call, edit, method="write"):
        blocker = fake_odoo.block_call(method)
        future = thread_pool.submit(call)
        blocker.wait_for_request()
        edit()
        blocker.release()
        return future.result()

    return run_with_edit


@pytest.fixture
def ids(create_contacts):
    """Six contacts, for three transactions."""
    return create_contacts(6, function="Clerk", ref="A")


def build_arguments(ids, header="function", cell="Buyer"):
    data = f"id,{header}\n" + "".join(f"{record_id},{cell}\n" for record_id in ids)
    return {"model": CONTACT, "format": "csv", "data": data, "key": ["id"], "idempotency_key": "k"}


def read_functions(database, ids):
    return database.read_column(CONTACT, "function", ["id", "in", ids])


@pytest.mark.parametrize("has_undo_log", [True, False])
def test_import_stops_before_an_edited_value_and_resumes(
    start_agent, ids, database, run_with_edit, monkeypatch, has_undo_log
):
    agent, arguments = start_agent('open = ["res.partner:without_undo"]'), build_arguments(ids)
    if not has_undo_log:
        monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 1)

    with expect_error("interrupted", f"function of res.partner {ids[3]}", '"idempotency_key": "k"') as error:
        run_with_edit(lambda: agent.data_import(**arguments), lambda: database.write(CONTACT, ids[3:4], function="CEO"))

    conflict = {"row": 5, "model": CONTACT, "id": ids[3], "field": "function", "expected": "Clerk", "found": "CEO"}
    assert (error["committed_rows"], error["conflicts"]) == ("2-3", [conflict])
    assert read_functions(database, ids) == ["Buyer", "Buyer", "Clerk", "CEO", "Clerk", "Clerk"]
    result = agent.data_import(**arguments)
    assert result["updated"] == 6 and ("can't be undone" in result["note"]) != has_undo_log


@pytest.mark.parametrize("values", [{"ref": "B"}, {"function": "Buyer"}])
def test_edit_that_is_not_overwritten_does_not_stop_an_import(agent, ids, database, run_with_edit, values):
    run_with_edit(lambda: agent.data_import(**build_arguments(ids)), lambda: database.write(CONTACT, ids[3:], **values))

    assert read_functions(database, ids) == ["Buyer"] * 6


def test_edit_to_the_value_of_an_unrelated_committed_row_is_a_conflict(agent, ids, database, run_with_edit):
    arguments = build_arguments(ids[:2])
    arguments["data"] += f"{ids[2]},Seller\n"

    with expect_error("interrupted", f"function of res.partner {ids[2]}"):
        run_with_edit(lambda: agent.data_import(**arguments), lambda: database.write(CONTACT, ids, function="Buyer"))


def test_import_keeps_a_tag_that_was_added_meanwhile(agent, ids, database, run_with_edit):
    database.create(TAG, name="Imported")
    tag, arguments = database.create(TAG, name="Added"), build_arguments(ids, "category_id", "Imported")

    with expect_error("interrupted", f"category_id of res.partner {ids[5]}"):
        run_with_edit(
            lambda: agent.data_import(**arguments), lambda: database.write(CONTACT, ids[5:], category_id=[[4, tag, 0]])
        )

    assert database.read_field(CONTACT, ids[5], "category_id") == [tag]


def test_import_keeps_an_edit_of_a_line(start_agent, ids, database, run_with_edit):
    agent = start_agent(f'open = ["{BANK_ACCOUNT}"]')
    account = database.create(BANK_ACCOUNT, acc_number="OLD", partner_id=ids[2])
    rows = [{"id": record_id, "ref": "B"} for record_id in ids[:2]]
    rows.append({"id": ids[2], "bank_ids": [{"id": account, "acc_number": "NEW"}]})

    with expect_error("interrupted", f"acc_number of {BANK_ACCOUNT} {account}"):
        run_with_edit(
            lambda: agent.import_rows(CONTACT, rows), lambda: database.write(BANK_ACCOUNT, [account], acc_number="EDIT")
        )

    assert database.read_field(BANK_ACCOUNT, account, "acc_number") == "EDIT"


def test_undo_keeps_an_edit_made_between_its_transactions(agent, ids, database, run_with_edit):
    change = agent.data_import(**build_arguments(ids))["change"]

    with expect_error("rejected", f"function of res.partner {ids[0]}") as error:
        run_with_edit(lambda: agent.odoo_undo(change=change), lambda: database.write(CONTACT, ids[:1], function="CEO"))

    assert error["committed"] and read_functions(database, ids) == ["CEO", "Buyer", *["Clerk"] * 4]


class TestApprovedImport:
    @pytest.fixture
    def agent(self, start_agent):
        """An agent whose import of `ids` needs approval, unlike an import of its last two transactions."""
        return start_agent("max_records = 5")

    @pytest.fixture
    def arguments(self, agent, ids, create_contacts, open_approval_page, run_with_edit, database):
        """The arguments of an approved import that has stopped at an edit of `ids[3]`. Its last row is unchanged."""
        arguments = build_arguments(ids + create_contacts(1, function="Buyer"))
        approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**arguments)))
        run_with_edit(
            lambda: approver.submit_decision("approve"), lambda: database.write(CONTACT, ids[3:4], function="CEO")
        )
        assert read_functions(database, ids)[2:4] == ["Clerk", "CEO"]
        return arguments

    def test_resuming_asks_before_it_overwrites_the_edit(self, agent, arguments, ids, open_approval_page, database):
        approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**arguments)))
        approver.submit_decision("approve")

        assert "CEO" in approver.page_text and read_functions(database, ids) == ["Buyer"] * 6

    @pytest.mark.parametrize("function", ["Clerk", "Buyer"])
    def test_resuming_asks_nobody_if_the_page_covers_the_rest(self, agent, arguments, ids, database, function):
        database.write(CONTACT, ids[3:4], function=function)

        agent.data_import(**arguments)

        assert read_functions(database, ids) == ["Buyer"] * 6

    def test_resuming_asks_before_it_changes_a_row_that_was_unchanged(self, agent, arguments, ids, database):
        database.write(CONTACT, ids[3:4], function="Clerk")
        database.write(CONTACT, database.search(CONTACT)[-1:], function="CEO")

        expect_approval_request(lambda: agent.data_import(**arguments))

    def test_resumed_batch_asks_nobody_if_the_page_covers_the_rest(
        self, agent, create_contacts, open_approval_page, run_with_edit, database
    ):
        ids = create_contacts(10, function="Clerk")
        arguments = {name: value for name, value in build_arguments(ids).items() if name != "idempotency_key"}
        steps = [build_step("data_import", **arguments), build_step("odoo_create", model=TAG, values={"name": "A"})]
        send_batch = partial(agent.odoo_batch, steps=steps, idempotency_key="k")
        approver = open_approval_page(expect_approval_request(send_batch))
        run_with_edit(
            lambda: approver.submit_decision("approve"), lambda: database.write(CONTACT, ids[3:4], function="CEO")
        )
        database.write(CONTACT, ids[3:4], function="Buyer")

        assert send_batch()["status"] == "done"
        assert read_functions(database, ids) == ["Buyer"] * 10
