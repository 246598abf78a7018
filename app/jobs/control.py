"""The `JobControl` for calls that are not stored as jobs."""

from dataclasses import dataclass
from typing import override

from app import Json
from app.context.job_control import CommitDetails, JobControl


@dataclass
class DetachedJobControl(JobControl):
    """A `JobControl` that stores nothing and is never interrupted, for resources, prompts and previews."""

    resume_checkpoint: Json | None = None
    previous_change_id: str | None = None

    @override
    def set_checkpoint(self, checkpoint: Json | None, details: CommitDetails | None = None) -> None:
        pass

    @override
    def set_progress(self, done: int, total: int) -> None:
        pass

    @override
    async def save_state(self) -> None:
        pass

    @override
    def raise_if_cancelled(self) -> None:
        pass

    @override
    async def save_and_check_interruption(self) -> None:
        pass
