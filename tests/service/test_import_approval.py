"""An import's updates count towards `max_records`, and one approval covers an import of any size."""

import csv
import io
from unittest.mock import AsyncMock

import pytest

from app.approvals import enforcement, summary
from app.changes.authorization import ApprovalReason
from app.data_io.importing import combined_change, committing, planned_batches
from app.storage import file_store
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT
from tests.support.service import expect_error


def build_arguments(ids, functions=None):
    """Return the arguments of an import that sets the job position of the contacts `ids`."""
    rows = zip(ids, functions or ["Buyer"] * len(ids), strict=True)
    data = "id,function\n" + "".join(f"{record_id},{function}\n" for record_id, function in rows)
    return {"model": CONTACT, "format": "csv", "data": data, "key": ["id"]}


def count_buyers(database):
    return len(database.search(CONTACT, ["function", "=", "Buyer"]))


def download_section(approver, browser, section_index=0):
    return browser.post(f"{approver.url}/sections/{section_index}", data={"proof": approver.proof})


def parse_csv(response):
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.fixture
def small_transactions(monkeypatch):
    """Makes an import commit 60 rows at a time, and skip the diagnostic `load`, which the fake Odoo lacks."""
    monkeypatch.setattr(committing, "MAX_DIAGNOSTIC_REQUESTS", 0)
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 60)


@pytest.fixture
def condensed_imports(monkeypatch):
    """Makes an import of over 100 records take the path of an import of over 10,000."""
    monkeypatch.setattr(combined_change, "MAX_UNCONDENSED_RECORDS", 100)
    monkeypatch.setattr(planned_batches, "ROWS_PER_CHUNK", 70)


@pytest.mark.timeout(300)
def test_import_of_10001_updates_asks_first_and_runs_after_one_approval(
    start_agent, create_contacts, open_approval_page, database
):
    agent = start_agent(mcp_wait_seconds=280)
    arguments = build_arguments(create_contacts(10_001))

    error = expect_approval_request(lambda: agent.data_import(**arguments), "10001 records", "too large to undo")
    assert count_buyers(database) == 0

    approver = open_approval_page(error)
    assert "Change: 10,001 × Contact" in approver.page_text and "too large to undo" in approver.page_text
    assert len(approver.response.content) < 100_000
    approver.submit_decision("approve")
    result = agent.odoo_job(job=error["job"])["result"]
    assert result["updated"] == count_buyers(database) == 10_001
    assert "can't be undone" in result["note"]


def test_updates_by_key_count_across_transactions(agent, database, small_transactions):
    references = [f"C{index}" for index in range(101)]
    for reference in references:
        database.create(CONTACT, name=reference, ref=reference)
    data = "ref,function\n" + "".join(f"{reference},Buyer\n" for reference in references)

    expect_approval_request(lambda: agent.data_import(model=CONTACT, format="csv", data=data, key=["ref"]), "101")

    assert count_buyers(database) == 0


def test_unchanged_rows_and_new_records_ask_nobody(agent, create_contacts):
    ids = create_contacts(300, function="Clerk")
    arguments = build_arguments(ids + [""] * 200, ["Buyer"] * 100 + ["Clerk"] * 400)

    result = agent.data_import(**arguments, defaults={"name": "New"})

    assert (result["updated"], result["unchanged"], result["created"]) == (100, 200, 200)


@pytest.mark.parametrize("is_condensed", [False, True])
def test_dry_run_reports_that_approval_is_needed(agent, create_contacts, request, is_condensed):
    if is_condensed:
        request.getfixturevalue("condensed_imports")

    result = agent.data_import(**build_arguments(create_contacts(101)), dry_run=True)

    assert "will wait for approval" in result["note"] and "101 records" in result["note"]


def test_page_of_a_long_import_offers_its_rows_as_a_download(
    agent, create_contacts, open_approval_page, browser, monkeypatch
):
    monkeypatch.setattr(summary, "MAX_INLINE_RECORDS", 120)
    arguments = build_arguments(create_contacts(121))

    approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**arguments)))

    assert "Contact 120" not in approver.page_text
    assert "Contact 120" in parse_csv(download_section(approver, browser))[-1][0]


def test_approval_is_void_if_no_row_is_left_to_change(agent, create_contacts, open_approval_page, database):
    ids = create_contacts(101)
    approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**build_arguments(ids))))
    database.write(CONTACT, ids, function="Buyer")

    assert "have changed since" in approver.submit_decision("approve").text


def test_imports_of_a_batch_count_together(agent, create_contacts, database):
    steps = [{"tool": "data_import", "arguments": build_arguments(create_contacts(60))} for _ in range(2)]

    expect_approval_request(lambda: agent.odoo_batch(steps=steps), "120 records")

    assert count_buyers(database) == 0


@pytest.mark.usefixtures("condensed_imports")
class TestCondensedImport:
    def test_page_has_exact_totals_and_a_download_of_every_row(
        self, agent, create_contacts, open_approval_page, browser
    ):
        ids = create_contacts(250, function="Clerk")
        arguments = build_arguments(ids, ["Buyer"] * 249 + ["=1+1"])

        approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**arguments)))

        assert "Job Position , on 250 Clerk → (various)" in approver.page_text
        assert "Show the first 100" in approver.page_text and "Download all 250" in approver.page_text
        header, *rows = parse_csv(download_section(approver, browser))
        assert header == ["Record", "Job Position (before)", "Job Position (after)"]
        assert [row[1:] for row in rows] == [["Clerk", "Buyer"]] * 249 + [["Clerk", "'=1+1"]]
        assert all(f"(#{record_id})" in row[0] for record_id, row in zip(ids, rows, strict=True))

    def test_download_has_the_source_and_the_invisible_characters_of_a_record_outside_the_sample(
        self, agent, create_contacts, open_approval_page, browser
    ):
        *ids, last_id = create_contacts(250, function="Clerk", comment="<p>Old</p>")
        source = "<p>New</p><!-- hidden -->"
        data = "id,function,comment\n" + "".join(f"{record_id},Buyer,\n" for record_id in ids)
        data += f"{last_id},Buy\N{RIGHT-TO-LEFT OVERRIDE}er,{source}\n"

        error = expect_approval_request(lambda: agent.data_import(model=CONTACT, format="csv", data=data, key=["id"]))

        header, *rows = parse_csv(download_section(open_approval_page(error), browser))
        cells = dict(zip(header, rows[-1], strict=True))
        assert cells["Job Position (after)"] == "Buy⟦U+202E⟧er"
        assert (cells["Notes (source) (before)"], cells["Notes (source) (after)"]) == ("<p>Old</p>", source)

    def test_download_requires_a_sign_in_and_a_listed_section(
        self, agent, create_contacts, open_approval_page, browser
    ):
        error = expect_approval_request(lambda: agent.data_import(**build_arguments(create_contacts(150))))

        assert browser.post(f"{error['url']}/sections/0", data={"proof": "wrong"}).status_code == 401
        assert download_section(open_approval_page(error), browser, section_index=1).status_code == 404

    def test_reason_of_the_last_row_is_found_and_its_record_is_shown(self, agent, open_approval_page, database):
        data = "name,bank_ids/acc_number\n" + "".join(f"N{index},\n" for index in range(150)) + "Last,IT60X054\n"

        error = expect_approval_request(lambda: agent.data_import(model=CONTACT, format="csv", data=data), "bank")

        assert "IT60X054" in open_approval_page(error).page_text
        assert database.search(BANK_ACCOUNT) == []

    def test_approval_is_void_if_a_record_outside_the_sample_changes(
        self, agent, create_contacts, open_approval_page, database
    ):
        ids = create_contacts(250)
        approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**build_arguments(ids))))
        database.write(CONTACT, ids[-1:], function="Director")

        assert approver.submit_decision("approve").status_code == 409
        assert count_buyers(database) == 0

    def test_approver_needs_the_permission_of_every_row(self, agent, create_contacts, open_approval_page, fake_odoo):
        arguments = build_arguments([*create_contacts(150), ""]) | {"defaults": {"name": "New"}}
        error = expect_approval_request(lambda: agent.data_import(**arguments))

        approver = open_approval_page(error, fake_odoo.create_user("ann", denied={f"{CONTACT}:create"}))

        assert approver.response.status_code == 401 and "create these records" in approver.page_text

    def test_batch_step_runs_after_one_approval(self, agent, create_contacts, open_approval_page, database):
        steps = [{"tool": "data_import", "arguments": build_arguments(create_contacts(250))}]
        approver = open_approval_page(expect_approval_request(lambda: agent.odoo_batch(steps=steps)))

        approver.submit_decision("approve")

        assert "Download all 250" in approver.page_text
        assert count_buyers(database) == 250


@pytest.mark.usefixtures("small_transactions")
class TestResumedImport:
    @pytest.fixture
    def interrupt_approved_import(self, agent, open_approval_page, fake_odoo, database):
        """A function that approves an import whose second transaction fails."""

        def interrupt_approved_import(arguments):
            error = expect_approval_request(lambda: agent.data_import(**arguments))
            fake_odoo.reject_call("write", "Try again later", skip=1)
            open_approval_page(error).submit_decision("approve")
            assert count_buyers(database) == 60

        return interrupt_approved_import

    def test_approval_covers_the_remaining_rows(self, agent, create_contacts, interrupt_approved_import, database):
        arguments = build_arguments(create_contacts(250)) | {"idempotency_key": "k"}
        interrupt_approved_import(arguments)

        result = agent.data_import(**arguments)

        assert result["updated"] == count_buyers(database) == 250

    def test_approval_covers_the_remaining_rows_of_a_batch_step(
        self, agent, create_contacts, open_approval_page, fake_odoo, database
    ):
        steps = [{"tool": "data_import", "arguments": build_arguments(create_contacts(250))}]
        error = expect_approval_request(lambda: agent.odoo_batch(steps=steps, idempotency_key="k"))
        fake_odoo.reject_call("write", "Try again later", skip=1)
        open_approval_page(error).submit_decision("approve")

        agent.odoo_batch(steps=steps, idempotency_key="k")

        assert count_buyers(database) == 250

    def test_approval_does_not_cover_a_value_that_changed_meanwhile(
        self, agent, create_contacts, interrupt_approved_import, open_approval_page, database
    ):
        ids = create_contacts(250)
        arguments = build_arguments(ids) | {"idempotency_key": "k"}
        interrupt_approved_import(arguments)
        database.write(CONTACT, ids[-1:], function="Director")

        error = expect_approval_request(lambda: agent.data_import(**arguments))
        assert count_buyers(database) == 60

        open_approval_page(error).submit_decision("approve")
        assert count_buyers(database) == 250

    def test_approved_import_resumes_after_its_link_has_expired(
        self, agent, create_contacts, interrupt_approved_import, monkeypatch, database
    ):
        arguments = build_arguments(create_contacts(150)) | {"idempotency_key": "k"}
        arguments["data"] = agent.upload_file(arguments["data"].encode())
        interrupt_approved_import(arguments)
        monkeypatch.setattr(file_store, "compute_digest", lambda _token: "expired")

        agent.data_import(**arguments)

        assert count_buyers(database) == 150

    def test_reason_that_arises_after_a_commit_needs_one_approval_for_the_remaining_rows(
        self, agent, create_contacts, open_approval_page, monkeypatch, database
    ):
        async def find_late_reasons(*_arguments):
            return [ApprovalReason("A late reason", "ignore it")] if count_buyers(database) else []

        monkeypatch.setattr(enforcement, "find_undo_limit_reasons", find_late_reasons)
        monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 10)
        arguments = build_arguments(create_contacts(40))

        approver = open_approval_page(expect_approval_request(lambda: agent.data_import(**arguments)))
        approver.submit_decision("approve")

        assert "Change: 30 × Contact" in approver.page_text and count_buyers(database) == 40

    def test_attempts_count_together(self, agent, create_contacts, fake_odoo, database):
        ids = create_contacts(70) + create_contacts(50, function="Buyer")
        arguments = build_arguments(ids) | {"idempotency_key": "k"}
        fake_odoo.reject_call("write", "Try again later", skip=1)
        with expect_error("rejected"):
            agent.data_import(**arguments)
        database.write(CONTACT, ids[70:], function="Director")

        expect_approval_request(lambda: agent.data_import(**arguments), "120 records")


def test_import_that_changes_nothing_does_not_repeat_a_batch_approval(start_agent, database, open_approval_page):
    agent = start_agent('ask = ["*:import", "res.partner:write"]')
    contact = database.create(CONTACT, name="Acme", ref="A")
    import_arguments = {"model": CONTACT, "format": "csv", "data": f"id,ref\n{contact},A", "key": ["id"]}
    steps = [
        {"tool": "data_import", "arguments": import_arguments},
        {"tool": "odoo_write", "arguments": {"model": CONTACT, "ids": [contact], "values": {"ref": "B"}}},
    ]
    error = expect_approval_request(lambda: agent.odoo_batch(steps=steps))

    open_approval_page(error).submit_decision("approve")

    assert database.read_column(CONTACT, "ref", ["id", "=", contact]) == ["B"]
    assert agent.odoo_job(job=error["job"])["status"] == "done"


@pytest.mark.parametrize(
    ("has_automation", "row_count", "is_approved", "transaction_sizes"),
    [(True, 9, False, [2, 7]), (True, 2, False, [2]), (True, 9, True, [9]), (False, 9, False, [9])],
)
def test_first_transaction_is_limited_if_automation_rules_may_send_unapproved_emails(
    start_agent, open_approval_page, monkeypatch, has_automation, row_count, is_approved, transaction_sizes
):
    monkeypatch.setattr(committing, "has_automation", AsyncMock(return_value=has_automation))
    monkeypatch.setattr(committing, "apply_change", apply_change := AsyncMock(wraps=committing.apply_change))
    agent = start_agent("max_records = 2\n" + ('ask = ["res.partner:create"]' if is_approved else ""))
    rows = [{"name": f"Contact {index}"} for index in range(row_count)]

    if is_approved:
        open_approval_page(expect_approval_request(lambda: agent.import_rows(CONTACT, rows))).submit_decision("approve")
    else:
        agent.import_rows(CONTACT, rows)

    assert [len(call.args[1].record_changes) for call in apply_change.await_args_list] == transaction_sizes
