"""The interface through which a running operation reports progress to its job and checks for cancellation."""

from typing import Protocol, TypedDict

from app import Json


class CommitDetails(TypedDict, total=False):
    """The commit details that an interrupted import or batch reports in addition to its change journal."""

    steps_done: int
    committed_rows: str
    unknown_rows: str


class JobControl(Protocol):
    """The job interface that a running operation uses for checkpoints, progress and cancellation."""

    @property
    def resume_checkpoint(self) -> Json | None:
        """The checkpoint of the previous attempt, or None if the work starts from the beginning."""

    @property
    def previous_change_id(self) -> str | None:
        """The previous attempt's change id: None if that attempt wrote nothing, and "" if the id was lost."""

    def set_checkpoint(self, checkpoint: Json | None, details: CommitDetails | None = None) -> None:
        """Set the `checkpoint` from which a later attempt resumes. None means that resuming would repeat a write."""

    def set_progress(self, done: int, total: int) -> None:
        """Set the progress that `odoo_job` reports."""

    async def save_state(self) -> None:
        """Store the checkpoint and the journal, if the call is stored as a job."""

    def raise_if_cancelled(self) -> None:
        """Raise `CallInterruptedError` if the job was cancelled."""

    async def save_and_check_interruption(self) -> None:
        """Save the job, then raise `CallInterruptedError` on cancellation or shutdown. Use between transactions."""
