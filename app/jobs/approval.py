"""Suspends a job until an approver's decision, and resumes the job after approval."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from app.approvals.repository import APPROVAL_TTL_SECONDS, ApiKeyCaller, ApprovalRepository, ApprovalRequest, Approver
from app.approvals.summary import ApprovalRequiredError, ApprovalSummary
from app.caller import Caller
from app.context.call_context import CallContext
from app.errors import RejectedError
from app.jobs.active_job import ActiveJob
from app.jobs.job import Job
from app.jobs.repository import JobRepository
from app.storage import compute_digest
from app.storage.file_store import FileStore

APPROVAL_ADVICE = "Give `url` to a person, and then poll `job` with odoo_job."


@dataclass(frozen=True)
class ApprovalRequester:
    """Creates approval requests for the call that owns `ctx` and `file_store`."""

    approvals: ApprovalRepository
    ctx: CallContext
    file_store: FileStore
    build_url: Callable[[str], str]  # Maps an approval request's token to the URL of the approval page.

    async def request_approval(self, active_job: ActiveJob, error: ApprovalRequiredError) -> None:
        """Store the call with the summary in `error`, and register `active_job` as awaiting approval."""
        job = active_job.job
        job.approval = await self.approvals.add_request(await self._build_request(active_job, error.review))
        job.approval_ends_at = time.time() + APPROVAL_TTL_SECONDS
        job.transition_to("awaiting_approval", error.with_message(f"{error} {APPROVAL_ADVICE}", job=job.id))
        await active_job.register()

    async def has_same_summary(self, job: Job, summary: ApprovalSummary) -> bool:
        """Return whether the approval request of `job` has the fingerprint of `summary`."""
        request = await self.approvals.get_request(job.approval)
        return request is not None and request.review.fingerprint == summary.fingerprint

    async def _build_request(self, active_job: ActiveJob, summary: ApprovalSummary) -> ApprovalRequest:
        caller = self.ctx.caller
        return ApprovalRequest(
            job=active_job.job.id,
            owner=active_job.repository.scope.owner,
            caller=caller.name,
            grant=caller.grant,
            key_holder=_build_key_holder(caller),
            user=self.ctx.user.name,
            asked_at=f"{datetime.now(self.ctx.timezone):%Y-%m-%d %H:%M %Z}",
            tool=active_job.request.tool,
            arguments=active_job.request.dump_arguments(),
            files=await self.file_store.copy_resolved_files(APPROVAL_TTL_SECONDS),
            review=summary,
        )


async def resume_approved_job(active_job: ActiveJob, job_id: str, token: str) -> None:
    """Resume the job `job_id` as `active_job`.

    Raise RejectedError unless the job still awaits the approval request `token`.
    """
    await active_job.repository.acquire_lock(job_id)
    job = await active_job.repository.get_for_update(job_id)
    if not job or not job.is_awaiting_approval(token):
        raise RejectedError("This request no longer waits for approval.")
    active_job.resume(job)
    await active_job.register()


async def record_decision(
    repository: JobRepository, job_id: str, token: str, approver: Approver, *, is_approved: bool
) -> bool:
    """Store the decision on the approval request `token`, without running the job.

    Return False if the job `job_id` no longer awaits a decision on `token`.
    """
    await repository.acquire_lock(job_id)
    job = await repository.get_for_update(job_id)
    if not job or not job.is_awaiting_decision(token):
        return False
    if is_approved:
        job.approver = approver.login
    else:
        error = RejectedError(f"{approver.name} declined this. Don't ask again unless the user wants it.")
        job.transition_to("declined", error)
    await repository.put(job)
    return True


def _build_key_holder(caller: Caller) -> ApiKeyCaller | None:
    if not caller.uses_bearer_api_key:
        return None
    return ApiKeyCaller(role=caller.policy.name, key_digest=compute_digest(caller.credential.secret))
