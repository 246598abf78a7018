"""The `CommitLog` of a tool call."""

from dataclasses import dataclass
from typing import override

from app.audit import log_write
from app.context.commit_log import CommitLog
from app.context.journal import JournalEntry
from app.context.undo_log import PendingTransaction
from app.errors import ServiceError
from app.jobs.active_job import ActiveJob
from app.storage import Scope
from app.undo.writer import UndoLogWriter


@dataclass(frozen=True)
class JobCommitLog(CommitLog):
    """Records the requests of the call that runs as `active_job`, in its undo log and in the audit log."""

    active_job: ActiveJob
    undo_writer: UndoLogWriter

    @property
    @override
    def change_id(self) -> str:
        return self.undo_writer.change_id

    @override
    def prepare_request(self) -> str:
        self.active_job.raise_if_timed_out()
        self.undo_writer.assign_change_id()
        return Scope.build_request_lock_name(self.active_job.request.keyless_hash)

    @override
    async def record_request(
        self, method: str, entries: list[JournalEntry], pending: PendingTransaction | None
    ) -> None:
        await self.undo_writer.save_log(pending)
        log_write(self.active_job.audit_record, method, entries)

    @override
    async def record_response(self, pending: PendingTransaction | None = None) -> None:
        await self.undo_writer.try_save_log(pending)

    @override
    def report_timeout(self, error: ServiceError) -> None:
        if not self.active_job.timeout_error.done():  # A request that Odoo refused to run is sent again.
            self.active_job.timeout_error.set_result(error)
