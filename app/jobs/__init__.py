"""Jobs: calls whose state is stored because they have an idempotency key, are long-running, or await approval.

A job's id is also its idempotency key. The call that runs a job holds the job's lock, so a job that is stored as
running while its lock is free belongs to a process that has stopped.
"""
