"""A change that is too large to undo needs approval before its first commit, and any other change can be undone."""

import pytest

from app.approvals import undo_limits
from app.data_io.importing import committing
from app.policy import rules
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import CONTACT, TAG
from tests.support.service import expect_error

LIFTING_RULES = 'open = ["*:without_undo"]'
LARGE_TEXT = "x" * 30_000  # Above `MAX_QUOTA_EXEMPT_BYTES`.


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Reduces the undo limits to 200 records and 100,000 bytes for a call, and 1 MiB a day."""
    monkeypatch.setattr(rules, "MAX_APPROVABLE_RECORDS", 200)
    monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 100_000)
    monkeypatch.setattr(undo_limits, "DAILY_UNDO_QUOTA_BYTES", 2**20)


@pytest.fixture
def small_quota(monkeypatch):
    """Reduces the daily quota to one `LARGE_TEXT`, but not two."""
    monkeypatch.setattr(undo_limits, "DAILY_UNDO_QUOTA_BYTES", 50_000)


def build_tag_import(count, prefix="Tag"):
    return {"model": TAG, "format": "csv", "data": "name\n" + "".join(f"{prefix} {index}\n" for index in range(count))}


def build_write(ids, text=LARGE_TEXT):
    return {"model": CONTACT, "ids": ids, "values": {"function": text}}


def test_import_of_too_many_new_records_asks_first(agent, open_approval_page, database):
    hint = f'add "{TAG}:without_undo" to `open`'
    error = expect_approval_request(lambda: agent.data_import(**build_tag_import(201)), "too large to undo", hint)
    assert database.search(TAG) == []

    open_approval_page(error).submit_decision("approve")

    result = agent.odoo_job(job=error["job"])["result"]
    assert len(database.search(TAG)) == 201 and "can't be undone" in result["note"]
    with expect_error("rejected", "too large"):
        agent.odoo_undo(change=result["change"])


def test_import_at_the_limit_asks_nobody_and_is_undone(agent, open_approval_page, database):
    result = agent.data_import(**build_tag_import(200))

    error = expect_approval_request(lambda: agent.odoo_undo(change=result["change"]), "200 records")
    open_approval_page(error).submit_decision("approve")

    assert "undo" not in error["summary"] and database.search(TAG) == []


def test_undo_may_exceed_the_record_count_of_one_approval(agent, open_approval_page, monkeypatch, database):
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 100)
    result = agent.data_import(**build_tag_import(200))
    monkeypatch.setattr(rules, "MAX_APPROVABLE_RECORDS", 150)  # As if Odoo had created further records with these.

    open_approval_page(expect_approval_request(lambda: agent.odoo_undo(change=result["change"]))).submit_decision(
        "approve"
    )

    assert database.search(TAG) == []


@pytest.mark.parametrize("tool", ["odoo_write", "odoo_execute_kw", "data_import"])
def test_few_records_with_large_values_ask_first(agent, create_contacts, database, tool):
    ids = create_contacts(4)
    data = "id,function\n" + "".join(f"{record_id},{LARGE_TEXT}\n" for record_id in ids)
    arguments = {
        "odoo_write": build_write(ids),
        "odoo_execute_kw": {"model": CONTACT, "method": "write", "args": [ids, {"function": LARGE_TEXT}]},
        "data_import": {"model": CONTACT, "format": "csv", "data": data, "key": ["id"]},
    }

    expect_approval_request(lambda: getattr(agent, tool)(**arguments[tool]), "too large to undo")

    assert database.search(CONTACT, ["function", "=", LARGE_TEXT]) == []


def test_large_old_values_count(agent, create_contacts):
    ids = create_contacts(4, function=LARGE_TEXT)

    expect_approval_request(lambda: agent.odoo_write(**build_write(ids, "Buyer")), "too large to undo")


def test_lines_count_as_records(start_agent):
    agent = start_agent('open = ["res.partner.bank"]')
    values = {"name": "Acme", "bank_ids": [{"acc_number": f"A{index}"} for index in range(200)]}

    expect_approval_request(lambda: agent.odoo_create(model=CONTACT, values=values), "201 records")


def test_dry_run_reports_the_limit(agent):
    assert "too large to undo" in agent.data_import(**build_tag_import(201), dry_run=True)["note"]


def test_role_lifts_the_limit_and_the_result_says_so(start_agent):
    agent = start_agent(f'open = ["{TAG}:without_undo"]')

    assert "can't be undone" in agent.data_import(**build_tag_import(201))["note"]
    agent.odoo_undo(change=agent.data_import(**build_tag_import(2, "Other"))["change"])


def test_steps_that_only_together_are_too_large_ask_before_the_first_commit(agent, open_approval_page, database):
    steps = [{"tool": "data_import", "arguments": build_tag_import(150, prefix)} for prefix in ("Red", "Blue")]

    error = expect_approval_request(lambda: agent.odoo_batch(steps=steps), "too large to undo")
    assert database.search(TAG) == []

    open_approval_page(error).submit_decision("approve")
    assert len(database.search(TAG)) == 300
    assert "can't be undone" in agent.odoo_job(job=error["job"])["result"]["note"]


def test_admitted_change_is_undone_even_if_its_log_exceeds_the_limit(agent, monkeypatch, database):
    monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 6000)  # The log also has the fields that the file omits.

    result = agent.data_import(**build_tag_import(1) | {"model": CONTACT, "data": "name\n" + "Ann\n" * 50})
    agent.odoo_undo(change=result["change"])

    assert database.search(CONTACT, ["name", "=", "Ann"]) == []


def test_admitted_batch_is_not_stopped_because_its_log_exceeds_the_limit(agent, monkeypatch, database):
    monkeypatch.setattr(undo_limits, "MAX_UNDO_LOG_BYTES", 12_000)
    step = {"tool": "odoo_create", "arguments": {"model": CONTACT, "records": [{"name": "Ann"}] * 25}}

    agent.odoo_undo(change=agent.odoo_batch(steps=[step] * 4)["change"])

    assert database.search(CONTACT, ["name", "=", "Ann"]) == []


@pytest.mark.usefixtures("small_quota")
class TestDailyQuota:
    def test_change_beyond_the_quota_asks_first_and_keeps_its_undo(
        self, agent, create_contacts, open_approval_page, database
    ):
        first_id, second_id = create_contacts(2)
        agent.odoo_write(**build_write([first_id]))

        error = expect_approval_request(lambda: agent.odoo_write(**build_write([second_id])), "undo quota")
        open_approval_page(error).submit_decision("approve")

        agent.odoo_undo(change=agent.odoo_job(job=error["job"])["result"]["change"])
        assert database.search(CONTACT, ["function", "=", LARGE_TEXT]) == [first_id]

    def test_small_change_beyond_the_quota_asks_nobody_and_keeps_its_undo(self, agent, create_contacts, database):
        ids = create_contacts(6)
        results = [agent.odoo_write(**build_write([record_id], "x" * 15_000)) for record_id in ids]

        agent.odoo_undo(change=results[-1]["change"])

        assert database.read_field(CONTACT, ids[-1], "function") is False

    def test_role_lifts_the_quota_and_the_result_says_so(self, start_agent, create_contacts):
        agent = start_agent(LIFTING_RULES)

        first, second = (agent.odoo_write(**build_write([record_id])) for record_id in create_contacts(2))

        assert "can't be undone" not in first.get("note", "") and "can't be undone" in second["note"]
