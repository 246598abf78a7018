"""A deterministic simulation that injects one fault at each I/O operation of a call with an idempotency key.

Unmodified replicas of the service share a real Redis and a fake Odoo. Each replica has its own event loop, which the
simulation steps in virtual time, so a stall of minutes takes milliseconds. A run without a fault enumerates the
operations. Every schedule then runs in a fork of one process with warm caches.

    python -m tests.support.fault_schedule                      # A sample of ODOO_TEST_DRAWS schedules, or `all`
    python -m tests.support.fault_schedule 'import/kill_*'      # The schedules that match a pattern
    python -m tests.support.fault_schedule create/stop/7 --trace
"""
