"""The official conformance suite, on the scenarios that apply to any server.

The excluded scenarios call the suite's fixture tools, resources and prompts. Some pass on any not-found error
(tools-call-error, tools-call-simple-text, completion-complete and a few input-required-result scenarios). Some check
nothing without sessions (server-session-lifecycle, server-sse-polling, and server-sse-multiple-streams before 2026).
"""

import json

import pytest

from tests.clients import NEEDS_CLIENTS, run_command
from tests.conftest import FIRST_ODOO

pytestmark = [NEEDS_CLIENTS, FIRST_ODOO]

# Each suite is a package of tests/clients/package.json.
SUITE_OPTIONS = {"conformance-2025": [], "conformance-2026": ["--spec-version", "2026-07-28"]}
COMMON_SCENARIOS = ["tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"]
SCENARIOS = {
    "conformance-2025": [*COMMON_SCENARIOS, "server-initialize", "ping", "logging-set-level"],
    "conformance-2026": [
        *COMMON_SCENARIOS,
        "server-stateless",
        "server-sse-multiple-streams",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
    ],
}
EXPECTED_FAILURES = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability": "needs the fixture tool test_missing_capability",
        "sep-2575-missing-capability-http-400": "needs the fixture tool test_missing_capability",
    }
}


@pytest.mark.parametrize(("suite", "scenario"), [(suite, name) for suite in SCENARIOS for name in SCENARIOS[suite]])
def test_conformance_scenario_passes(admin, tmp_path, suite, scenario):
    command = [
        "node",
        f"node_modules/{suite}/dist/index.js",
        "server",
        "--url",
        f"{admin.url}/mcp",
        *SUITE_OPTIONS[suite],
    ]
    process = run_command(*command, "--scenario", scenario, "--output-dir", tmp_path)
    reports = list(tmp_path.glob("*/checks.json"))
    assert reports, process.stderr
    checks = json.loads(reports[0].read_text())
    # SKIPPED is accepted because the suite skips its checks of subscriptions, which the service does not support.
    failed_check_ids = {check["id"] for check in checks if check["status"] not in ("SUCCESS", "INFO", "SKIPPED")}
    assert failed_check_ids == set(EXPECTED_FAILURES.get(scenario, ())), process.stdout
    # The 2026 suite adds the check wire-schema-valid to every scenario, even if the scenario has no other check.
    assert {check["id"] for check in checks if check["status"] == "SUCCESS"} - {"wire-schema-valid"}
