"""A call whose read fails between a button and its wizard says how to finish the work."""

import shutil
import subprocess
import sys

import pytest

from tests.support.odoo import ROOT


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_wizard_call_can_be_finished_after_any_lost_response():
    command = [sys.executable, "-m", "tests.support.fault_schedule", "wizard/drop_reply/*"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
