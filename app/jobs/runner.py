"""Runs a call as a job, with heartbeats, an early response and cancellation."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from app import Json
from app.approvals.summary import ApprovalRequiredError
from app.errors import CallInterruptedError, StoreUnavailableError
from app.jobs.active_job import ActiveJob
from app.jobs.approval import ApprovalRequester, resume_approved_job
from app.jobs.deduplication import claim_idempotency_key, find_duplicate_job, register_unless_duplicate
from app.jobs.job import Job
from app.jobs.responses import (
    DUPLICATE_ADVICE,
    JOINED_NOTE,
    ReplayedError,
    add_note,
    build_duplicate_error,
    build_job_response,
    build_running_response,
)
from app.utils.concurrency import spawn_task

HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class JobRunner:
    """Runs one call, at most once for its idempotency key."""

    active_job: ActiveJob
    approval_requester: ApprovalRequester
    run_work: Callable[[], Coroutine[Any, Any, Json]]
    wait_seconds: float  # The delay until the client receives `early_response`.
    early_response: asyncio.Future[Json]  # Resolved with the job's id and progress while `run_work` continues.
    client_disconnected: asyncio.Future[Any]
    _start_time: float = field(default_factory=time.monotonic)

    async def run_job(self) -> Json:
        """Return the response of an identical call's existing job, or else the result of `run_work`."""
        request = self.active_job.request
        if request.idempotency_key:
            existing_job = await claim_idempotency_key(self.active_job, self._response_deadline)
            return await self._build_response(existing_job) if existing_job else await self._execute_work()
        if not request.changes_data:
            return await self._execute_work()

        if request.registration_delay_seconds == 0:
            duplicate_job = await register_unless_duplicate(self.active_job)
        else:
            duplicate_job = await find_duplicate_job(self.active_job.repository, request)
        if duplicate_job and (duplicate_job.status != "awaiting_approval" or duplicate_job.has_changed_odoo):
            return await self._join_job(duplicate_job)
        # The approval request of `duplicate_job` is stale if the target records have changed, which only a new run can
        # detect.
        return await self._execute_work(awaiting_duplicate=duplicate_job)

    async def run_approved_job(self, job_id: str, token: str) -> Json:
        """Resume the job `job_id` after the request `token` was approved, and return the result of `run_work`."""
        await resume_approved_job(self.active_job, job_id, token)
        return await self._execute_work()

    @property
    def _response_deadline(self) -> float:
        return self._start_time + self.wait_seconds

    @property
    def _is_read_only(self) -> bool:
        return not self.active_job.request.changes_data

    @property
    def _is_caller_waiting(self) -> bool:
        """Whether the caller receives this run's response. An approved run responds to the approval page instead."""
        is_approved_run = bool(self.active_job.audit_record.approver)
        return not (is_approved_run or self.early_response.done() or self.client_disconnected.done())

    async def _execute_work(self, awaiting_duplicate: Job | None = None) -> Json:
        task = spawn_task(self.run_work())
        try:
            if duplicate_job := await self._supervise_task(task):
                return await self._join_job(duplicate_job)
        finally:
            task.cancel()

        error = task.exception() if task.done() else CallInterruptedError("The job was cancelled.")
        if isinstance(error, ApprovalRequiredError):
            return await self._build_response(await self._suspend_for_approval(error, awaiting_duplicate))
        if error:
            raise await self.active_job.record_failure(error)
        await self.active_job.record_result(task.result())
        return task.result()

    async def _supervise_task(self, task: asyncio.Task[Json]) -> Job | None:
        """Send heartbeats until `task` ends, and return None.

        For a read-only call, return early: None if the call is cancelled, or the duplicate job if a duplicate is found.
        """
        delay_seconds = self.active_job.request.registration_delay_seconds
        if delay_seconds is None:
            await asyncio.wait([task])
            return None
        next_heartbeat = min(self._start_time + delay_seconds, self._response_deadline)
        while not await self._wait_for_task(task, next_heartbeat):
            next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            await self._report_timeout()
            with suppress(StoreUnavailableError):
                if duplicate_job := await self._find_duplicate_read():
                    return duplicate_job
                await (self.active_job.save_state() if self.active_job.is_registered else self.active_job.register())
                if self._is_read_only and self.active_job.is_cancelled:
                    return None
                self._respond_early_if_due()
        return None

    async def _wait_for_task(self, task: asyncio.Task[Json], deadline: float) -> bool:
        """Return whether `task` ended, or was cancelled by a client disconnect, before the monotonic `deadline`.

        A disconnect cancels only a read-only call whose `early_response` is not yet resolved.
        """
        futures: list[asyncio.Future[Any]] = [task]
        if self._is_read_only and not self.early_response.done():
            futures.append(self.client_disconnected)
        wakeups = [] if self.active_job.is_timeout_reported else [self.active_job.timeout_error]
        timeout = max(deadline - time.monotonic(), 0)
        await asyncio.wait([*futures, *wakeups], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        has_ended = any(future.done() for future in futures)
        if has_ended and not task.done():
            self.active_job.is_cancelled = True
        return has_ended

    async def _report_timeout(self) -> None:
        """If a write has just timed out, register the job and respond with the error. The work continues to wait."""
        active_job = self.active_job
        if not active_job.timeout_error.done() or active_job.is_timeout_reported:
            return
        active_job.is_timeout_reported = True
        with suppress(StoreUnavailableError):
            await active_job.register()
            await active_job.repository.add_to_indexes(active_job.job, active_job.request.keyless_hash)
        if not self.early_response.done():
            self.early_response.set_exception(active_job.build_timeout_error())
            self.early_response.exception()  # An approved call has no client that would retrieve the exception.

    async def _find_duplicate_read(self) -> Job | None:
        """Return the duplicate job of an unregistered read-only call.

        The lookup runs only on a heartbeat, so a fast read-only call never queries the store.
        """
        if not self._is_read_only or self.active_job.is_registered:
            return None
        return await find_duplicate_job(self.active_job.repository, self.active_job.request)

    def _respond_early_if_due(self) -> None:
        if time.monotonic() >= self._response_deadline and not self.early_response.done():
            self.early_response.set_result(build_running_response(self.active_job.job))

    async def _suspend_for_approval(self, error: ApprovalRequiredError, awaiting_duplicate: Job | None) -> Job:
        """Return `awaiting_duplicate` if its summary matches `error.review`, or else suspend and return this job."""
        if (
            awaiting_duplicate
            and not self.active_job.is_registered
            and await self.approval_requester.has_same_summary(awaiting_duplicate, error.review)
        ):
            return awaiting_duplicate
        await self.approval_requester.request_approval(self.active_job, error)
        return self.active_job.job

    async def _join_job(self, job: Job) -> Json:
        """Wait for the duplicate `job` until the response deadline, and return its response."""
        if job.status != "awaiting_approval" and job.error:
            raise ReplayedError(job.error) if job.is_pending else build_duplicate_error(job.error)
        note = JOINED_NOTE if job.is_pending else DUPLICATE_ADVICE
        job = await self.active_job.repository.wait_while_status(job, "running", self._response_deadline)
        await self.active_job.repository.mark_late_result_delivered(job)
        return add_note(await self._build_response(job), note)

    async def _build_response(self, job: Job) -> Json:
        self.active_job.audit_record.job = job.id
        if self._is_caller_waiting:
            await self.active_job.repository.mark_approval_url_delivered(job)
        return build_job_response(job, self.approval_requester.build_url(job.approval))
