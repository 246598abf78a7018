"""Fixtures that need direct access to Odoo's database."""

import pytest

from tests.support.database_diff import install_recorder


@pytest.fixture(scope="module")
def recorder(odoo):
    """A `DatabaseRecorder`. Its triggers exist only while the module runs, so they don't slow other tests."""
    if "SANDBOX_DATABASE_URL" not in odoo.env_values:
        pytest.skip("needs SANDBOX_DATABASE_URL")
    with install_recorder(odoo.env_values["SANDBOX_DATABASE_URL"]) as recorder:
        yield recorder
