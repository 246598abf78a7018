"""The running service's check of the policy file."""

import asyncio

from structlog.testing import capture_logs

from app import diagnosis
from app.errors import OdooUnavailableError
from app.operations.policy_validation import Finding, Problem


def test_problems_are_logged_once_odoo_is_reachable(monkeypatch):
    errors = [OdooUnavailableError("Connection refused")] * 2

    async def find_policy_problems(_service):
        if errors:
            raise errors.pop()
        return [Finding("roles.a.deny", Problem("No model")), Finding("users", Problem("No user", is_error=False))]

    monkeypatch.setattr(diagnosis, "find_policy_problems", find_policy_problems)
    monkeypatch.setattr(diagnosis, "MIN_RETRY_DELAY_SECONDS", 0)
    with capture_logs() as logs:
        asyncio.run(diagnosis.log_policy_problems(None))

    assert [(log["log_level"], log["location"]) for log in logs] == [("error", "roles.a.deny"), ("warning", "users")]
