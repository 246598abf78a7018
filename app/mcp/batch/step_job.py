"""The checkpoint of a batch, and the `JobControl` through which each step updates that checkpoint."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from app import Json
from app.context.job_control import CommitDetails, JobControl
from app.context.journal import ChangeJournal
from app.context.unit_of_work import UnitOfWork
from app.mcp.batch.outcomes import StepOutcome


class BatchCheckpoint(BaseModel):
    """The stored progress of a batch, from which a later attempt resumes."""

    done: list[StepOutcome] = []
    within: Json | None = None  # The checkpoint of the next step.
    # By step name, the outcomes of the remaining reading steps as of the approval page. None if it used no previews.
    previews: dict[str, StepOutcome] | None = None

    def get_created_records(self) -> set[tuple[str, int]]:
        """Return the (model, id) of each record that the completed steps created."""
        records: set[tuple[str, int]] = set()
        for outcome in self.done:
            for model, ids in outcome.created.items():
                records.update((model, record_id) for record_id in ids)
        return records

    def set_job_checkpoint(
        self, job: JobControl, details: CommitDetails | None = None, *, can_resume: bool = True
    ) -> None:
        """Set this checkpoint on `job`, or None if `can_resume` is False, with the current step's commit `details`."""
        defaults = CommitDetails(steps_done=len(self.done), unknown_rows="", committed_rows="")
        job.set_checkpoint(self.model_dump() if can_resume else None, defaults | (details or CommitDetails()))


@dataclass
class StepJobControl:
    """The `JobControl` of a step. Each save copies the step's journal and checkpoint into the batch's unit of work."""

    batch_work: UnitOfWork
    batch_checkpoint: BatchCheckpoint
    journal: ChangeJournal
    checkpoint: Json | None = None
    previous_change_id: str | None = None  # Always None, since the batch resumes the shared undo log.
    _details: CommitDetails | None = None
    _start_index: int = field(init=False)

    def __post_init__(self) -> None:
        self._start_index = len(self.batch_work.journal.entries)

    @property
    def resume_checkpoint(self) -> Json | None:
        """The checkpoint that an earlier attempt left within this step."""
        return self.batch_checkpoint.within

    def set_checkpoint(self, checkpoint: Json | None, details: CommitDetails | None = None) -> None:
        """Set the `checkpoint` from which a later attempt resumes this step, and the commit `details`."""
        self.checkpoint, self._details = checkpoint, details

    def set_progress(self, done: int, total: int) -> None:
        """Ignore the step's progress, since a batch reports its progress in steps."""

    def update_batch(self) -> None:
        """Copy the step's journal and checkpoint into the batch's unit of work."""
        batch_journal, has_written = self.batch_work.journal, bool(self.journal.entries)
        batch_journal.entries[self._start_index :] = self.journal.entries
        batch_journal.unconfirmed_count = self.journal.unconfirmed_count
        step_checkpoint = self.checkpoint if has_written else self.resume_checkpoint
        # After a write with no checkpoint, resuming would repeat a part of this step.
        can_resume = not has_written or bool(self.checkpoint)
        checkpoint = BatchCheckpoint(done=self.batch_checkpoint.done, within=step_checkpoint)
        checkpoint.set_job_checkpoint(self.batch_work.job, self._details, can_resume=can_resume)

    async def save_state(self) -> None:
        """Update the batch, and save its job."""
        self.update_batch()
        await self.batch_work.job.save_state()

    def raise_if_cancelled(self) -> None:
        """Raise `CallInterruptedError` if the batch was cancelled."""
        self.batch_work.job.raise_if_cancelled()

    async def save_and_check_interruption(self) -> None:
        """Call `update_batch`, then save the batch's job and raise on cancellation or shutdown."""
        self.update_batch()
        await self.batch_work.job.save_and_check_interruption()
