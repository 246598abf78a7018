"""Each number in docs/security.md and docs/changes.md equals the constant that enforces it."""

import pytest

from app import audit
from app.approvals import listing, summary, undo_limits
from app.approvals import repository as approvals
from app.auth import oauth, sign_in
from app.jobs.repository import JOB_TTL_SECONDS
from app.mcp.arguments import Arguments
from app.mcp.batch.missing_ids import MAX_ID_DISTANCE
from app.odoo.http_client import LATE_RESPONSE_TIMEOUT_SECONDS
from app.policy.rules import DEFAULT_CONTEXT_KEYS, Policy
from app.settings import Settings
from app.storage.hourly_totals import BUCKET_SECONDS
from app.storage.locks import LEASE_SECONDS
from app.storage.mail_history import SAMPLE_TTL_SECONDS
from app.undo.pending import MAX_OLD_VALUES_LENGTH
from app.undo.repository import RETENTION_DAYS
from app.utils.units import DAY, HOUR, MIB, MINUTE
from tests.support.odoo import ROOT

MAX_RECORDS, MAX_APPROVED_RECORDS = Policy().max_records, Policy().max_records_with_approval
CONTEXT_KEYS = [f"`{key}`" for key in DEFAULT_CONTEXT_KEYS]
PHRASES_BY_PAGE = {
    "security.md": [
        f"Context keys other than {', '.join(CONTEXT_KEYS[:-1])} and {CONTEXT_KEYS[-1]} |",
        f"More than {MAX_APPROVED_RECORDS:,} existing records",
        f"may delete in an hour, without approval | {MAX_RECORDS} |",
        f"hasn't refreshed for {oauth.GRANT_TTL_SECONDS // DAY} days",
        f"In {sign_in.LOGIN_RATE_LIMIT.seconds // MINUTE} minutes",
        f"the first {audit.MAX_LOGGED_IDS} records",
    ],
    "changes.md": [
        f"more than {MAX_RECORDS} existing records in one call",
        f"for 60 to {60 + BUCKET_SECONDS // MINUTE} minutes",
        f"more than {summary.MAX_INLINE_RECORDS:,} records of one kind",
        f"the first {listing.MAX_SAMPLE_RECORDS} records",
        f"can cover {MAX_APPROVED_RECORDS:,} records",
        f"may store {approvals.DAILY_QUOTA_BYTES // MIB} MiB a day",
        f"at most {MAX_ID_DISTANCE:,} above",
        f"forgets this {SAMPLE_TTL_SECONDS // DAY} days after",
        f"old values, up to {MAX_OLD_VALUES_LENGTH:,} characters",
        f"For {RETENTION_DAYS} days, the same caller",
        f"more than {undo_limits.MAX_UNDO_LOG_BYTES // MIB} MiB of values",
        f"may store {undo_limits.DAILY_UNDO_QUOTA_BYTES // MIB} MiB of values for undo a day",
        f"more than {undo_limits.MAX_QUOTA_EXEMPT_BYTES // 1024} KiB",
        f"after {Settings.model_fields['mcp_wait_seconds'].default} seconds (`MCP_WAIT_SECONDS`)",
        f"becomes one after {Arguments.job_delay_seconds} seconds",
        f"`running` for {LEASE_SECONDS} seconds",
        f"about {Settings.model_fields['odoo_commit_timeout'].default // MINUTE} minutes (`ODOO_COMMIT_TIMEOUT`)",
    ],
}


@pytest.mark.parametrize("page", PHRASES_BY_PAGE)
def test_page_states_the_enforced_limits(page):
    text = " ".join((ROOT / "docs" / page).read_text().split())

    assert [phrase for phrase in PHRASES_BY_PAGE[page] if phrase not in text] == []


def test_durations_that_the_pages_spell_out():
    assert approvals.APPROVAL_TTL_SECONDS == JOB_TTL_SECONDS == DAY
    assert LATE_RESPONSE_TIMEOUT_SECONDS == oauth.ACCESS_TOKEN_TTL_SECONDS == HOUR
    assert oauth.REFRESH_GRACE_SECONDS == MINUTE
