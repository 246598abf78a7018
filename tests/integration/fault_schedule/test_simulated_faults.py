"""A seeded sample of the fault schedule finds no repeated write, unaudited commit or false outcome.

Set ODOO_TEST_SEED for another sample, and ODOO_TEST_DRAWS for its size. See tests/support/fault_schedule/.
"""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.odoo import ROOT


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
@pytest.mark.timeout(0 if "ODOO_TEST_DRAWS" in os.environ else 900)
def test_no_schedule_violates_an_invariant():
    # The simulation replaces the clock and forks, so it needs a process without the threads of other tests.
    command = [sys.executable, "-m", "tests.support.fault_schedule"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(process.stdout, process.stderr)
    assert process.returncode == 0
