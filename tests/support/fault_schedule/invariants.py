"""The invariants, checked against Odoo's commits and the log. Each function yields its violations as text."""

from collections import Counter

from app.context.journal import parse_ranges
from tests.support.fault_schedule.client import is_success, parse_outcome

NO_CHANGE_CLAIMS = ("Nothing was changed", "Nothing was undone")


def count_effects(commits):
    """Return the number of times that each effect occurs in `commits`."""
    return Counter(effect for commit in commits for effect in commit.effects)


def parse_ids(entry):
    """Return the ids of an `entry` of `committed`, `unknown` or `changes`."""
    return {record_id for ids in parse_ranges(entry["ids"]) for record_id in ids}


def is_listed(commit, entries):
    """Return whether one of `entries` names `commit`. An entry for an unconfirmed create has no ids."""
    return any(
        (entry["model"], entry["action"]) == (commit.model, commit.action)
        and (set(commit.ids) <= parse_ids(entry) or (commit.action == "create" and not entry["ids"]))
        for entry in entries
    )


def find_repeated_writes(commits, expected_effects):
    for effect in count_effects(commits) - expected_effects:
        yield f"repeated write: {effect}"


def find_unaudited_commits(commits, log_lines):
    """Match each commit to a distinct `write` line with a change id."""
    lines = [line for line in log_lines if line["event"] == "write" and line.get("change")]
    for commit in commits:
        if line := next((line for line in lines if is_listed(commit, line["changes"])), None):
            lines.remove(line)
        else:
            yield f"no audit line with a change id: {commit.action} {commit.model}"


def find_logged_exceptions(log_lines):
    for line in log_lines:
        if "exception_type" in line:
            yield f"unexpected exception: {line['exception_type']} at {line['trace'][-1]}"


def find_false_outcomes(exchanges, commits, expected_effects):
    """Compare each response, including one that the client no longer awaited, with Odoo's commits."""
    for exchange in exchanges:
        outcome, earlier_commits = parse_outcome(exchange), commits[: exchange.commit_count]
        claims_success = is_success(outcome) or (exchange.response and "Approved and done" in exchange.response.text)
        if claims_success and (missing_effects := expected_effects - count_effects(earlier_commits)):
            yield f"false success: {sorted(missing_effects)} was not committed"
        if outcome and "error" in outcome:
            own_commits = [commit for commit in commits if commit.exchange is exchange and commit.effects]
            yield from _find_false_claims(outcome, earlier_commits, own_commits)


def _find_false_claims(error, earlier_commits, own_commits):
    if any(claim in error["message"] for claim in NO_CHANGE_CLAIMS) and count_effects(earlier_commits + own_commits):
        yield f"false claim of no change: {error['message']}"
    for entry in error.get("committed", ()):
        commits = [commit for commit in earlier_commits if commit.action == entry["action"]]
        if not commits or not parse_ids(entry) <= {record_id for commit in commits for record_id in commit.ids}:
            yield f"falsely listed as committed: {entry['action']} {entry['model']} in {error['error']}"
    # A batch lists its completed steps in `steps`, and an import its rows in `committed_rows`.
    if error["error"] != "outcome_unknown" and not error.get("steps") and not error.get("committed_rows"):
        for commit in own_commits:
            if not is_listed(commit, error.get("committed", [])):
                yield f"commit missing from error: {commit.action} {commit.model}: {error['message']}"
