"""Converts a stored job to the response to a call."""

from app import Json
from app.errors import ServiceError
from app.jobs.job import Job

RUNNING_NOTE = "Still running. Don't send it again: poll it with odoo_job."
JOINED_NOTE = "The same call was still running, so this one joined it, and the work was done once."
DUPLICATE_ADVICE = "This is the outcome of the same call, sent earlier. To run it again, give a new idempotency_key."


class ReplayedError(ServiceError):
    """The stored error of a job, raised again with its original code and details."""

    def __init__(self, stored_error: Json) -> None:
        details = {key: value for key, value in stored_error.items() if key not in ("error", "message")}
        super().__init__(stored_error["message"], **details)
        self.code = stored_error["error"]


def build_job_response(job: Job, approval_url: str) -> Json:
    """Return the result or the progress of `job`, or raise its error, with `approval_url` while it awaits approval."""
    if job.error:
        raise ReplayedError(job.error | {"url": approval_url} if job.status == "awaiting_approval" else job.error)
    return build_running_response(job) if job.status == "running" else job.result or {}


def build_running_response(job: Job) -> Json:
    """Return the id and the progress of the running `job`."""
    return {"status": job.status, "job": job.id, "progress": job.progress, "note": RUNNING_NOTE}


def add_note(response: Json, note: str) -> Json:
    """Return `response` with `note` appended to its own note, unless `response` has a `job` key."""
    if "job" in response:
        return response
    return response | {"note": f"{response.get('note', '')} {note}".strip()}


def build_duplicate_error(stored_error: Json) -> ReplayedError:
    """Return the `stored_error` of an identical earlier call, with advice on how to run the call again."""
    return ReplayedError(stored_error | {"message": f"{stored_error['message']} {DUPLICATE_ADVICE}"})
