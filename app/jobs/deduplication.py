"""Finds the existing job of an identical call, so that the call is not executed twice."""

import asyncio
import time

from app.errors import InvalidInputError
from app.jobs.active_job import ActiveJob
from app.jobs.job import Job
from app.jobs.repository import POLL_SECONDS, JobRepository
from app.jobs.request import JobRequest


async def claim_idempotency_key(active_job: ActiveJob, deadline: float) -> Job | None:
    """Return the existing job for the idempotency key of `active_job`, or None if the call must run.

    If None is returned, `active_job` holds the key's lock, and resumes any previous job that has a checkpoint. While
    another call holds the lock, poll the lock until the monotonic `deadline`, or until that call's write times out.
    """
    repository, request = active_job.repository, active_job.request
    key = request.idempotency_key
    while not await repository.try_acquire_lock(key):
        running_job = await repository.get(key)
        if running_job and (time.monotonic() > deadline or running_job.is_overdue):
            _require_same_request(running_job, request)
            return running_job
        await asyncio.sleep(POLL_SECONDS)

    previous_job = await repository.get_for_update(key)
    if previous_job and not previous_job.had_no_effect:
        _require_same_request(previous_job, request)
        if not previous_job.is_resumable:
            return previous_job
        active_job.resume(previous_job)
    active_job.is_stored = True
    return None


async def find_duplicate_job(repository: JobRepository, request: JobRequest) -> Job | None:
    """Return the job for `request.request_hash`, if that job is pending or was interrupted after a write.

    A call without an idempotency key must neither run concurrently with that job nor repeat it. Once the caller has
    received that job's result, an identical call is no retry, and the old result would hide that it was not executed.
    """
    job = await repository.find_by_request_hash(request.request_hash)
    if not job or not (job.is_pending or job.was_interrupted_after_writing):
        return None
    return None if await repository.is_late_result_delivered(job) else job


async def register_unless_duplicate(active_job: ActiveJob) -> Job | None:
    """Return the duplicate of `active_job`, or register `active_job` and return None if no duplicate exists.

    Both steps run under one lock, since two concurrent calls would otherwise each find no duplicate.
    """
    repository, request = active_job.repository, active_job.request
    lock_names = [repository.scope.build_deduplication_lock_name(request.request_hash)]
    await repository.locks.acquire(lock_names)
    duplicate_job = await find_duplicate_job(repository, request)
    if duplicate_job is None:
        await active_job.register()
    await repository.locks.release(lock_names)
    return duplicate_job


def _require_same_request(job: Job, request: JobRequest) -> None:
    if job.fingerprint != request.request_hash:
        raise InvalidInputError("This idempotency_key was used with other arguments. Use a new key for a new call.")
