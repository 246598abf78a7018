"""The job of the current call, which stores the call's progress, checkpoint and outcome."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import override

from app import Json
from app.audit import AuditRecord
from app.context.job_control import CommitDetails, JobControl
from app.errors import CallInterruptedError, OdooUnavailableError, RateLimitError, ServiceError, StoreUnavailableError
from app.jobs.commit_summary import CommitSummary
from app.jobs.job import Job, JobStatus
from app.jobs.repository import JobRepository
from app.jobs.request import JobRequest


class ActiveJob(JobControl):
    """One attempt of a job, and the `JobControl` through which the running call reports its state.

    A quick call without an idempotency key is never stored. A call with a key is stored from the start. Any call is
    also registered for listing, joining and cancellation after `registration_delay_seconds`, or if it needs approval.
    """

    def __init__(
        self,
        request: JobRequest,
        repository: JobRepository,
        audit_record: AuditRecord,
        is_shutting_down: Callable[[], bool],
    ) -> None:
        self.request = request
        self.repository = repository
        self.audit_record = audit_record
        self.is_stored = False  # Whether `save_state` writes to the store, which requires the job's lock.
        self.is_registered = False
        self.is_cancelled = False
        self.is_timeout_reported = False
        self.timeout_error: asyncio.Future[ServiceError] = asyncio.Future()  # Resolved if a write times out.
        self._is_shutting_down = is_shutting_down
        self._previous_attempt: Job | None = None
        self._progress: Json = {}
        self._checkpoint: Json | None = None
        self._commit_details = CommitDetails()
        self._save_lock = asyncio.Lock()

    @cached_property
    def job(self) -> Job:
        """The job as of the last `save_state`, created lazily because computing `fingerprint` hashes all arguments."""
        return self._create_job(self.request.idempotency_key or secrets.token_hex(8))

    @property
    @override
    def resume_checkpoint(self) -> Json | None:
        return self._previous_attempt.checkpoint if self._previous_attempt else None

    @property
    @override
    def previous_change_id(self) -> str | None:
        previous = self._previous_attempt
        return previous.commit_summary.change if previous and previous.has_changed_odoo else None

    @override
    def set_checkpoint(self, checkpoint: Json | None, details: CommitDetails | None = None) -> None:
        self._checkpoint, self._commit_details = checkpoint, details or CommitDetails()

    @override
    def set_progress(self, done: int, total: int) -> None:
        self._progress = {"done": done, "total": total}

    @override
    async def save_state(self) -> None:
        if not self.is_stored:
            return
        async with self._save_lock:  # A concurrent save by the heartbeat must not overwrite newer state.
            self._update_job()
            await self.repository.put(self.job)
        if self.is_registered and self.job.status == "running":
            self.is_cancelled |= await self.repository.is_cancellation_requested(self.job)

    @override
    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise CallInterruptedError("The job was cancelled.")

    @override
    async def save_and_check_interruption(self) -> None:
        await self.save_state()
        self.raise_if_cancelled()
        self.raise_if_timed_out()
        if self._is_shutting_down():
            raise CallInterruptedError("The service was stopped.")

    def raise_if_timed_out(self) -> None:
        """Raise `CallInterruptedError` if a write has timed out. The client has an error, so no write may follow."""
        if self.timeout_error.done():
            raise CallInterruptedError("Odoo responded to a write only after ODOO_TIMEOUT, so the call stopped there.")

    def build_timeout_error(self) -> ServiceError:
        """Return `timeout_error` with the job's id and `commit_summary`."""
        error = self.timeout_error.result()
        return error.with_message(error.message, job=self.job.id, **self.job.commit_summary.to_result())

    def resume(self, previous_attempt: Job) -> None:
        """Continue from the checkpoint and the commits of `previous_attempt`, whose lock this call holds."""
        self._previous_attempt = previous_attempt
        self.job = self._create_job(previous_attempt.id, previous_attempt.status)
        self.job.transition_to("running")
        if previous_attempt.status == "awaiting_approval":
            # Cancellations are keyed by `started_at`, and a cancellation that raced with the approval must still apply.
            self.job.started_at = previous_attempt.started_at

    async def register(self) -> None:
        """Acquire the job's lock, store the job, and index the job for listing, joining and cancellation."""
        await self.repository.acquire_lock(self.job.id)
        self.is_stored = True
        await self.save_state()
        await self.repository.add_to_indexes(self.job, self.request.request_hash)
        self.is_registered = True
        self.audit_record.job = self.job.id

    async def record_result(self, result: Json) -> None:
        """Store `result`, if the call is stored as a job."""
        if self.is_stored:
            self.job.transition_to("done")
            self.job.result = result
            await self._try_save_state()

    async def record_failure(self, error: BaseException) -> BaseException:
        """Store `error`, if the call is stored as a job, and return the error to raise.

        For a `CallInterruptedError`, the returned error also includes the job's `commit_summary`.
        """
        if not self.is_stored:
            return error
        self._update_job()
        status: JobStatus = "failed"
        if self.job.has_changed_odoo:
            error = self._convert_retryable_error(error)
        if isinstance(error, CallInterruptedError):
            interruption = self.job.build_interruption_error(error.message)
            error = interruption.with_message(interruption.message, **error.details)
        # With `OutcomeUnknownError`, `status` stays "failed".
        if isinstance(error, CallInterruptedError) and self.is_cancelled:
            status = "cancelled"
        if isinstance(error, ServiceError):
            self.job.transition_to(status, error)
        else:
            self.job.transition_to(status, self.job.build_interruption_error("The service failed."))
        await self._try_save_state()
        return error

    def _convert_retryable_error(self, error: BaseException) -> BaseException:
        """Return a `CallInterruptedError` if `error` advises a retry, which after a write would only replay `error`."""
        if isinstance(error, StoreUnavailableError):
            return CallInterruptedError("The service's store failed, or this call's locks expired.")
        if isinstance(error, OdooUnavailableError | RateLimitError) and self.job.checkpoint is None:
            return CallInterruptedError(error.message, **error.details)
        return error

    async def _try_save_state(self) -> None:
        # If the final state is lost, the job is reported as interrupted, and its writes are not repeated.
        with suppress(StoreUnavailableError):
            await self.save_state()

    def _create_job(self, job_id: str, status: JobStatus = "running") -> Job:
        return Job(
            id=job_id,
            fingerprint=self.request.compute_fingerprint(job_id),
            tool=self.request.tool,
            model=self.request.model,
            started_at=time.time(),
            status=status,
            lock_seconds=math.ceil(self.repository.locks.commit_timeout),
            request_id=self.audit_record.request_id,
            caller=self.audit_record.caller,
        )

    def _update_job(self) -> None:
        previous_summary = self._previous_attempt.commit_summary if self._previous_attempt else CommitSummary()
        self.job.commit_summary = previous_summary.with_attempt(self.audit_record.journal, self._commit_details)
        self.job.progress = self._progress
        self.job.checkpoint = self._select_checkpoint()
        self.job.has_timed_out = self.timeout_error.done()
        if self.job.status == "running":
            is_overdue = self.job.has_timed_out and self.job.commit_summary.has_unconfirmed_writes
            self.job.error = self.build_timeout_error().to_json() if is_overdue else None

    def _select_checkpoint(self) -> Json | None:
        """Return the checkpoint from which a later attempt would repeat no write, or None if no checkpoint is safe."""
        journal = self.audit_record.journal
        if self.job.status == "done" or journal.unconfirmed_count:
            return None
        return self._checkpoint or (None if journal.entries else self.resume_checkpoint)
