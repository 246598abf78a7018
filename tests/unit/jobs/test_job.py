"""The state machine of a job, and the stored form of its commit summary."""

import json
from itertools import product
from types import SimpleNamespace
from typing import get_args

import pytest

from app.context.journal import ChangeJournal, JournalEntry
from app.errors import RejectedError
from app.jobs.commit_summary import CommitSummary
from app.jobs.job import InvalidTransitionError, Job, JobStatus

CREATED_TAGS = {"model": "res.partner.category", "action": "create", "ids": "1-2"}
# A stored job, with the same keys and key order as in release 2.0.0.
STORED_JOB = {
    "id": "k",
    "fingerprint": "f",
    "tool": "data_import",
    "model": "res.partner.category",
    "started_at": 1700000000.25,
    "status": "running",
    "progress": {"done": 2, "total": 5},
    "account": {"committed": [CREATED_TAGS], "unknown": [], "committed_rows": "2-3", "unknown_rows": "", "change": ""},
    "checkpoint": {"rows": "2-3", "created": 2, "updated": 0},
    "approval": "",
    "approval_ends_at": 0.0,
    "approver": "",
    "result": None,
    "error": None,
}


def test_only_listed_transitions_are_allowed():
    allowed_transitions = set()
    for source, target in product(get_args(JobStatus), repeat=2):
        job = Job(fingerprint="f", status=source)
        try:
            job.transition_to(target)
        except InvalidTransitionError:
            assert job.status == source
        else:
            allowed_transitions.add((source, job.status))
    assert allowed_transitions == {
        *(("running", target) for target in ("awaiting_approval", "done", "failed", "cancelled")),
        *(("awaiting_approval", target) for target in ("running", "declined", "cancelled")),
        *((source, "running") for source in ("failed", "declined", "cancelled")),
    }


def test_transition_replaces_error():
    job = Job(fingerprint="f")
    job.transition_to("failed", RejectedError("No.", field="name"))
    assert job.error == {"error": "rejected", "message": "No.", "field": "name"}
    job.transition_to("running")
    assert job.error is None


def test_stored_json_round_trips_unchanged():
    assert json.loads(Job.model_validate(STORED_JOB).model_dump_json()).items() >= STORED_JOB.items()
    assert json.loads(Job(fingerprint="f").model_dump_json())["account"] == {}


def test_format_1_summary_reports_unknown_as_true():
    summary = CommitSummary.model_validate({"unknown": True})
    assert summary.has_writes
    assert summary.to_result() == summary.model_dump() == {"unknown": True}


def test_summary_accumulates_commits_of_attempts():
    entries = [JournalEntry("res.partner", "write", [7]), JournalEntry("res.partner", "write", [8])]
    journal = ChangeJournal(entries=entries, unconfirmed_count=1, commit_log=SimpleNamespace(change_id="c1"))
    summary = CommitSummary.model_validate(STORED_JOB["account"]).with_attempt(journal, {"unknown_rows": "4-5"})
    assert summary.model_dump() == {
        "committed": [CREATED_TAGS, {"model": "res.partner", "action": "write", "ids": "7"}],
        "unknown": [{"model": "res.partner", "action": "write", "ids": "8"}],
        "committed_rows": "2-3",
        "unknown_rows": "4-5",
        "change": "c1",
    }


@pytest.mark.parametrize(
    ("account", "checkpoint", "expected_code", "expected_advice"),
    [
        ({"committed": [CREATED_TAGS]}, {"rows": "2-3"}, "interrupted", '"idempotency_key": "k"'),
        ({"committed": [CREATED_TAGS]}, None, "interrupted", "not run again"),
        ({"unknown_rows": "4-5"}, None, "outcome_unknown", "not run again"),
        ({}, None, "interrupted", "can be sent again"),
    ],
)
def test_interruption_error_has_commits_and_advice(account, checkpoint, expected_code, expected_advice):
    job = Job.model_validate(STORED_JOB | {"account": account, "checkpoint": checkpoint})
    error = job.build_interruption_error("The service stopped.")
    assert (error.code, error.details) == (expected_code, account)
    assert expected_advice in error.message
