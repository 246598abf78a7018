"""The tool that polls, lists and cancels jobs."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from fastmcp.tools import tool
from pydantic import Field

from app import Json
from app.errors import InvalidInputError, NotFoundError
from app.jobs.job import Job
from app.jobs.responses import ReplayedError
from app.mcp.annotations import DESTRUCTIVE_IDEMPOTENT_OPEN_WORLD
from app.mcp.arguments import Arguments
from app.mcp.call import Call
from app.results import Result

APPROVAL_WAIT_TIMEOUT_SECONDS = 45
RECHECK_SECONDS = 1  # The interval between checks for shutdown and for an approved job that this call must start.


class JobArguments(Arguments):
    """The arguments of `odoo_job`."""

    job_delay_seconds = None
    has_side_effects = True

    job: str = Field("", description="Leave out to list the recent ones")
    cancel: bool = False


class JobStatusResult(Result):
    """The result of `odoo_job` for one job."""

    job: str
    """The job's id"""
    status: str
    """`awaiting_approval`, `running`, `done`, `declined` or `cancelled`"""
    progress: Json = {}
    """While it runs, how much is `done` of the `total`"""
    url: str = ""
    """While it waits, the page on which a person approves it"""
    account: Json = {}
    """If it has not come to its end, what it has committed"""
    result: Any = None
    """Once it is done, the call's own result"""


class RecentJobsResult(Result):
    """The result of `odoo_job` without a `job`."""

    jobs: list[Json]
    """Without `job`, the newest first, each with its `job`, `tool`, `model`, `started_at`, `status` and `progress`"""


# A call can cancel a job, or start an approved job, which may delete records or send an email.
@tool(name="odoo_job", title="Follow a job", annotations=DESTRUCTIVE_IDEMPOTENT_OPEN_WORLD)
async def odoo_job(arguments: JobArguments, call: Call) -> JobStatusResult | RecentJobsResult:
    """Wait for a call that is `running` or needs approval, and get its result; or cancel it.
    Example: {"arguments":{}}
    """
    if not arguments.job:
        if arguments.cancel:
            raise InvalidInputError("Give the `job` to cancel.")
        return RecentJobsResult(
            jobs=[_summarize_job(job, call.ctx.timezone) for job in await call.jobs.list_recent_jobs()]
        )

    job = await call.jobs.get(arguments.job)
    if job is None:
        raise NotFoundError("This caller has no such job. A job expires a day after it has ended.")
    if arguments.cancel:
        job = await call.jobs.cancel_job(job)
    job = await _wait_for_job(call, job)

    if job.status == "failed" and job.error:
        raise ReplayedError(job.error)
    await call.jobs.mark_late_result_delivered(job)
    await call.jobs.mark_approval_url_delivered(job)
    result = _build_status_result(call, job)
    if arguments.cancel and job.status == "done":
        result.note = "It was too late to cancel: the work is done."
    return result


async def _wait_for_job(call: Call, job: Job) -> Job:
    """Poll `job` until it ends or has a new approval URL, `_get_timeout_seconds` elapses, or the service shuts down."""
    if call.jobs.has_lock(job.id):  # This call is a batch step of `job`, so waiting for `job` would deadlock.
        return job
    start_time = time.monotonic()
    started_approval = ""
    while job.is_pending and not call.service.is_shutting_down:
        if job.status == "awaiting_approval" and job.approver and job.approval != started_approval:
            started_approval = job.approval
            await _start_approved_job(call, job)
        if job.is_awaiting_decision(job.approval) and not await call.jobs.is_approval_url_delivered(job):
            break  # The caller needs the URL of this request, or nobody can approve it.
        deadline = start_time + _get_timeout_seconds(call, job)
        if time.monotonic() >= deadline:
            break
        next_check = min(deadline, time.monotonic() + RECHECK_SECONDS)
        job = await call.jobs.wait_while_status(job, job.status, next_check)
    return job


def _get_timeout_seconds(call: Call, job: Job) -> float:
    """Return the wait timeout for `job`. The wait for approval is bounded even if MCP_WAIT_SECONDS is off."""
    wait_seconds = call.service.settings.mcp_wait_seconds
    return wait_seconds if job.status == "running" else min(wait_seconds, APPROVAL_WAIT_TIMEOUT_SECONDS)


async def _start_approved_job(call: Call, job: Job) -> None:
    """Start an approved `job` that the approval page could not start, since only `call` has the caller's API key."""
    if request := await call.service.approvals.get_request(job.approval):
        request_info = replace(call.request_info, disconnected=asyncio.Future())
        call.service.spawn_call(call.service.run_approved(request_info, job.approval, request, job.approver))


def _build_status_result(call: Call, job: Job) -> JobStatusResult:
    result = JobStatusResult(job=job.id, status=job.status, result=job.result)
    if job.status != "done":
        result.progress = job.progress
        result.account = job.commit_summary.to_result() if job.status != "running" else {}
    if job.status == "awaiting_approval":
        result.url = call.build_approval_url(job.approval)
    elif job.error:
        result.note, result.change = job.error["message"], result.account.pop("change", "")
    return result


def _summarize_job(job: Job, timezone: ZoneInfo) -> Json:
    summary = {
        "job": job.id,
        "tool": job.tool,
        "model": job.model,
        "started_at": datetime.fromtimestamp(job.started_at, timezone).isoformat(timespec="seconds"),
        "status": job.status,
        "progress": job.progress,
    }
    return {name: value for name, value in summary.items() if value}
