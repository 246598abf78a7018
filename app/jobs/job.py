"""The stored job, and its state machine."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from app import Json
from app.errors import CallInterruptedError, OutcomeUnknownError, ServiceError
from app.jobs.commit_summary import CommitSummary

JobStatus = Literal["running", "awaiting_approval", "done", "failed", "declined", "cancelled"]

# The initial status is "running". A job that ended with a checkpoint resumes when the call is resent with the job's id
# as `idempotency_key`.
ALLOWED_TRANSITIONS: dict[JobStatus, set[JobStatus]] = {
    "running": {"awaiting_approval", "done", "failed", "cancelled"},
    "awaiting_approval": {"running", "declined", "cancelled"},
    "failed": {"running"},
    "declined": {"running"},
    "cancelled": {"running"},
    "done": set(),
}


class InvalidTransitionError(RuntimeError):
    """A change of a job's status that ALLOWED_TRANSITIONS does not list, which indicates a bug."""


class Job(BaseModel):
    """The stored state of a call. Change its `status` only with `transition_to`."""

    model_config = ConfigDict(serialize_by_alias=True)

    id: str = ""
    fingerprint: str  # A digest of the tool, its arguments and `id`.
    tool: str = ""
    model: str = ""
    started_at: float = 0
    status: JobStatus = "running"
    progress: Json = {}
    commit_summary: Annotated[CommitSummary, Field(alias="account")] = CommitSummary()
    checkpoint: Json | None = None  # The state from which a later attempt can resume.
    approval: str = ""  # The token in the URL of the job's approval page.
    approval_ends_at: float = 0
    approver: str = ""  # The approver's login, if the job is approved but can't run without the caller's API key.
    result: Json | None = None
    error: Json | None = None  # While the job is running, the error of a write that has timed out.
    has_timed_out: bool = False  # Whether a write has timed out, even if its response arrived later.
    lock_seconds: int = 0  # The time for which the locks of a write without a response outlast the job.
    # For the audit line of a job whose process has stopped. Empty if an earlier release stored the job.
    request_id: str = ""
    caller: str = ""
    is_mirror: bool = False  # True for a copy under a legacy name. Release 2.0.0 drops this field when it updates one.

    @property
    def is_pending(self) -> bool:
        """Whether the job is running or awaiting approval."""
        return self.status in ("running", "awaiting_approval")

    @property
    def is_overdue(self) -> bool:
        """Whether the job is still waiting for Odoo's response to a write that has timed out."""
        return self.status == "running" and self.error is not None

    @property
    def has_changed_odoo(self) -> bool:
        """Whether the job committed a write, or may have."""
        return self.commit_summary.has_writes

    @property
    def had_no_effect(self) -> bool:
        """Whether the job ended with neither a result nor a write, so that a new job may reuse the idempotency key."""
        return not self.is_pending and self.status != "done" and not self.has_changed_odoo

    @property
    def is_resumable(self) -> bool:
        """Whether the job ended with a checkpoint."""
        return not self.is_pending and self.checkpoint is not None

    @property
    def was_interrupted_after_writing(self) -> bool:
        """Whether the job changed Odoo, and its caller may have received `interrupted` or `outcome_unknown`."""
        error_code = self.error["error"] if self.error else None
        is_interrupted = self.has_timed_out or error_code in (CallInterruptedError.code, OutcomeUnknownError.code)
        return self.has_changed_odoo and is_interrupted

    @property
    def has_late_update_result(self) -> bool:
        """Whether the job succeeded after a timeout and created no record, so later changes can outdate its result."""
        actions = {commit["action"] for commit in self.commit_summary.committed}
        return self.status == "done" and self.has_timed_out and "create" not in actions

    def is_awaiting_approval(self, token: str) -> bool:
        """Return whether the job waits for the approval request `token`, even if `approver` is already set."""
        return self.status == "awaiting_approval" and self.approval == token

    def is_awaiting_decision(self, token: str) -> bool:
        """Return whether the job waits for the approval request `token`, which is not yet approved."""
        return self.is_awaiting_approval(token) and not self.approver

    def transition_to(self, status: JobStatus, error: ServiceError | None = None) -> None:
        """Set `status` and `error`. Raise InvalidTransitionError unless ALLOWED_TRANSITIONS lists the change."""
        if status not in ALLOWED_TRANSITIONS[self.status]:
            raise InvalidTransitionError(f"A job's status can't change from {self.status} to {status}.")
        self.status = status
        self.error = error.to_json() if error else None

    def build_interruption_error(self, cause: str) -> ServiceError:
        """Return the error for an interrupted job, with the sentence `cause`, `commit_summary` and retry advice."""
        details = self.commit_summary.to_result()
        if self.checkpoint is not None:
            advice = f'To resume, send the same call with "idempotency_key": "{self.id}".'
            return CallInterruptedError(f"{cause} What is listed as committed stays. {advice}", **details)
        if self.commit_summary.has_unconfirmed_writes:
            return OutcomeUnknownError(f"{cause} It is not run again. {self._format_unknown_advice()}", **details)
        if self.has_changed_odoo:
            advice = "Look in Odoo, and send what is missing with a new idempotency_key."
            return CallInterruptedError(
                f"{cause} What is listed as committed stays, and it is not run again. {advice}", **details
            )
        return CallInterruptedError(f"{cause} Nothing was changed, so the call can be sent again.")

    def _format_unknown_advice(self) -> str:
        warning = "Odoo may still commit what is listed as unknown"
        if self.lock_seconds:
            warning += f", so its records stay locked for about {self.lock_seconds} seconds after the stop"
        return f"{warning}. After that, look in Odoo for it, and send a new call for what is missing."
