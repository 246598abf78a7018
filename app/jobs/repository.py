"""Stores jobs, job locks, job indexes and cancellation requests."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from app import Json
from app.audit import AuditRecord, AuditTarget, log_abandoned_call
from app.errors import OutcomeUnknownError, StoreUnavailableError
from app.jobs.job import Job, JobStatus
from app.storage import EncryptedStore, LockSet, Repository, Scope, compute_digest
from app.storage.encrypted import EntryName
from app.storage.locks import build_lost_lock_error
from app.utils.units import DAY

JOB_TTL_SECONDS = DAY
# One day longer than APPROVAL_TTL_SECONDS, so that an expired approval request can be reported.
AWAITING_JOB_TTL_SECONDS = 2 * DAY
MAX_LISTED_JOBS = 20
MAX_INDEXED_ATTEMPTS = 2 * MAX_LISTED_JOBS  # A job is indexed once for each attempt.
POLL_SECONDS = 0.1


class JobReference(BaseModel):
    """An entry that points to the job with the id `job`."""

    job: str


def create_job_entry_repository(
    encrypted_store: EncryptedStore, ttl_seconds: float = JOB_TTL_SECONDS
) -> Repository[Job]:
    """Return the `Repository` that holds the jobs of all owners."""
    return Repository(encrypted_store, "idempotency", Job, ttl_seconds, migrations=(_migrate_format_1,))


@dataclass(frozen=True)
class JobRepository:
    """Reads and writes the jobs of `scope.owner`. `locks` is the lock set of the current call.

    A job is also locked and mirrored under each legacy name, where replicas of release 2.0.0 look for it.
    """

    encrypted_store: EncryptedStore
    scope: Scope
    locks: LockSet

    async def acquire_lock(self, job_id: str) -> None:
        """Acquire the lock of the job `job_id`, waiting while another call holds the lock."""
        await self.locks.acquire(self._build_lock_names(job_id))

    async def try_acquire_lock(self, job_id: str) -> bool:
        """Try to acquire the lock of the job `job_id` without waiting, and return whether this call holds the lock."""
        return await self.locks.try_acquire(self._build_lock_names(job_id))

    def has_lock(self, job_id: str) -> bool:
        """Return whether this call holds the job's lock."""
        return self.locks.has_lock(self.scope.build_job_lock_name(job_id))

    async def get(self, job_id: str) -> Job | None:
        """Return the job without acquiring its lock. A running job whose lock has expired is reported as failed."""
        job = await self._load_job(job_id)
        while job and job.status == "running" and not await self._is_locked(job_id):
            # Between the two reads, the job may have ended and released its lock, and may even have started again.
            previous_job, job = job, await self._load_job(job_id, is_fenced=True)
            if job == previous_job:
                return await self._mark_running_job_failed(job)
        return job

    async def get_for_update(self, job_id: str) -> Job | None:
        """Return a job whose lock this call has just acquired. A job stored as running is reported as failed."""
        return await self._mark_running_job_failed(await self._load_job(job_id, is_fenced=True))

    async def put(self, job: Job) -> None:
        """Store `job`. Raise StoreUnavailableError, and store nothing, unless this call holds the job's lock."""
        ttl_seconds = AWAITING_JOB_TTL_SECONDS if job.status == "awaiting_approval" else JOB_TTL_SECONDS
        entries = create_job_entry_repository(self.encrypted_store, ttl_seconds)
        lock = self.locks.build_held_lock(self.scope.build_job_lock_name(job.id))
        name = self.scope.build_entry_name(job.id)
        for entry_name in (name.current, *name.legacy):
            entry = job.model_copy(update={"is_mirror": entry_name != name.current})
            if not await entries.put_fenced(entry_name, entry, lock):
                raise build_lost_lock_error()

    async def wait_while_status(self, job: Job, status: JobStatus, deadline: float) -> Job:
        """Poll until `job.status` differs from `status` or the monotonic `deadline` passes, and return the job."""
        while job.status == status and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
            job = await self.get(job.id) or job
        return job

    async def add_to_indexes(self, job: Job, request_hash: str) -> None:
        """Make `job` visible to `list_recent_jobs`, and to `find_by_request_hash` under `request_hash`."""
        reference = JobReference(job=job.id)
        await self._request_hash_index.put(self.scope.build_entry_name(request_hash), reference)
        await self._recent_index.append(self.scope.owner, reference, MAX_INDEXED_ATTEMPTS)

    async def find_by_request_hash(self, request_hash: str) -> Job | None:
        """Return the latest job that was indexed under `request_hash`."""
        reference = await self._request_hash_index.get(self.scope.build_entry_name(request_hash))
        return await self.get(reference.job) if reference else None

    async def list_recent_jobs(self) -> list[Job]:
        """Return up to MAX_LISTED_JOBS jobs, newest first."""
        references = await self._recent_index.get_newest(self.scope.owner, MAX_INDEXED_ATTEMPTS)
        job_ids = list(dict.fromkeys(reference.job for reference in references))[:MAX_LISTED_JOBS]
        return [job for job_id in job_ids if (job := await self.get(job_id))]

    async def cancel_job(self, job: Job) -> Job:
        """Cancel `job` and return its state. A running job is only flagged, and stops between two transactions."""
        if job.status == "awaiting_approval" and await self.try_acquire_lock(job.id):
            job = await self.get_for_update(job.id) or job
            if job.status == "awaiting_approval":
                job.transition_to("cancelled", job.build_interruption_error("The job was cancelled."))
                await self.put(job)
            await self.locks.release(self._build_lock_names(job.id))
        elif job.is_pending:
            name = self.scope.build_attempt_name(job.id, job.started_at)
            await self._cancellations.put(name, JobReference(job=job.id))
        return job

    async def is_cancellation_requested(self, job: Job) -> bool:
        """Return whether `cancel` has flagged this attempt of `job`."""
        return await self._cancellations.get(self.scope.build_attempt_name(job.id, job.started_at)) is not None

    async def mark_late_result_delivered(self, job: Job) -> None:
        """Record that the caller has received the result of `job`, if `job.has_late_update_result`."""
        if job.has_late_update_result:
            await self._deliveries.put(self.scope.build_attempt_name(job.id, job.started_at), JobReference(job=job.id))

    async def is_late_result_delivered(self, job: Job) -> bool:
        """Return whether `mark_late_result_delivered` has flagged this attempt of `job`."""
        name = self.scope.build_attempt_name(job.id, job.started_at)
        return job.has_late_update_result and await self._deliveries.get(name) is not None

    async def mark_approval_url_delivered(self, job: Job) -> None:
        """Record that a response gives the caller the URL of the approval request of `job`, if `job` awaits one."""
        if job.status == "awaiting_approval":
            with suppress(StoreUnavailableError):  # Without the entry, the next poll only returns early.
                await self._deliveries.put(self._build_approval_delivery_name(job), JobReference(job=job.id))

    async def is_approval_url_delivered(self, job: Job) -> bool:
        """Return whether `mark_approval_url_delivered` has flagged the current approval request of `job`."""
        return await self._deliveries.get(self._build_approval_delivery_name(job)) is not None

    def _build_approval_delivery_name(self, job: Job) -> EntryName:
        return self.scope.build_entry_name(f"{job.id}\n{compute_digest(job.approval)}")

    async def _is_locked(self, job_id: str) -> bool:
        return any([await self.locks.is_locked(name) for name in self._build_lock_names(job_id)])

    def _build_lock_names(self, job_id: str) -> list[str]:
        return [scope.build_job_lock_name(job_id) for scope in (self.scope, *self.scope.build_legacy_scopes())]

    async def _mark_running_job_failed(self, job: Job | None) -> Job | None:
        """Return `job` with the status "running" changed to "failed". The job's runner must have lost the lock.

        The first call that finds such a job logs the audit line that the runner could not write.
        """
        if job and job.status == "running":
            error = job.build_interruption_error("The service stopped while this was running.")
            job.transition_to("failed", error)
            name = self.scope.build_attempt_name(job.id, job.started_at)
            if await self._abandoned_attempts.add(name, JobReference(job=job.id)):
                _log_abandoned_job(job, error.code)
        return job

    async def _load_job(self, job_id: str, *, is_fenced: bool = False) -> Job | None:
        """Return the stored job `job_id`. A job whose approval request has expired is reported as cancelled."""
        entries, name = create_job_entry_repository(self.encrypted_store), self.scope.build_entry_name(job_id)
        read_entry = entries.get_fenced if is_fenced else entries.get
        copies = [job for entry_name in (*name.legacy, name.current) if (job := await read_entry(entry_name))]
        # Within one attempt, a legacy entry that is not a mirror is the newest, since `put` would have replaced it.
        job = max(copies, key=lambda copy: (copy.started_at, not copy.is_mirror), default=None)
        if job is None:
            return None
        job.id = job_id  # An entry in storage format 1 has no `id`.
        if job.status == "awaiting_approval" and time.time() > job.approval_ends_at:
            job.transition_to("cancelled", job.build_interruption_error("Nobody approved it within a day."))
        return job

    def _create_reference_repository(self, kind: str) -> Repository[JobReference]:
        return Repository(self.encrypted_store, kind, JobReference, AWAITING_JOB_TTL_SECONDS)

    @property
    def _request_hash_index(self) -> Repository[JobReference]:
        return self._create_reference_repository("job-like")

    @property
    def _recent_index(self) -> Repository[JobReference]:
        return self._create_reference_repository("job-list")

    @property
    def _abandoned_attempts(self) -> Repository[JobReference]:
        return self._create_reference_repository("job-abandoned")

    @property
    def _deliveries(self) -> Repository[JobReference]:
        return self._create_reference_repository("job-delivered")

    @property
    def _cancellations(self) -> Repository[JobReference]:
        return self._create_reference_repository("job-cancel")


def _log_abandoned_job(job: Job, outcome: str) -> None:
    summary = job.commit_summary
    changes = [*summary.committed, *(summary.unknown if isinstance(summary.unknown, list) else [])]
    audit_record = AuditRecord(job.caller, job.tool, job.request_id, AuditTarget(job.model), job=job.id)
    log_abandoned_call(audit_record, outcome, changes, summary.change)


def _migrate_format_1(entry: Json) -> Json:
    """Convert `entry` from storage format 1 to 2. Format 1 holds only calls that may have changed Odoo."""
    if entry["result"] is not None:
        return entry | {"status": "done"}
    unknown_outcome = OutcomeUnknownError(
        "The first call with this key has no stored outcome, and is not run again. Look in Odoo."
    )
    error = entry["error"] or unknown_outcome.to_json()
    return entry | {"status": "failed", "error": error, "account": {"unknown": True}}
