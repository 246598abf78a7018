"""Runs the fault schedule in virtual time."""

import os
import sys

from tests.support.fault_schedule.clock import CLOCK

CLOCK.install()

from tests.support.fault_schedule.runner import main  # noqa: E402

exit_status = main()
sys.stdout.flush()
os._exit(exit_status)  # The replicas' tasks are still pending, and finalizing them would need their event loops.
