"""Prints the counts of the drawn batches at the end of the test run."""

from collections import defaultdict

import pytest

from tests.support.approval_oracle.runner import format_statistics

REPORTS_KEY = pytest.StashKey[dict]()


@pytest.fixture
def reports(request, odoo):
    """The list of (seed, `CallReport`) for this Odoo."""
    return request.config.stash.setdefault(REPORTS_KEY, defaultdict(list))[odoo.version]


def pytest_terminal_summary(terminalreporter, config):
    """Print a table for each Odoo. Under xdist the reports stay in the workers, so nothing is printed."""
    for version, reports in config.stash.get(REPORTS_KEY, {}).items():
        terminalreporter.section(f"drawn batches on Odoo {version}")
        terminalreporter.line(format_statistics(reports))
