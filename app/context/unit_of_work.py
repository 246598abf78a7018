"""The unit of work, which holds the mutable state of a write operation."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Self

from app.context.approval_gate import ApprovalGate
from app.context.call_context import CallContext
from app.context.job_control import JobControl
from app.context.journal import ChangeJournal
from app.context.written_values import WrittenValues
from app.storage import LockSet, Scope
from app.storage.hourly_totals import HourlyTotals
from app.storage.mail_history import MailHistory


@dataclass(frozen=True)
class UnitOfWork:
    """The locks, journal, approval gate and job of one call, or of one step of a batch."""

    locks: LockSet
    journal: ChangeJournal
    approval_gate: ApprovalGate
    job: JobControl
    written_values: WrittenValues = field(default_factory=WrittenValues)

    async def lock_records(self, records: Iterable[tuple[str, int]]) -> None:
        """Lock each (model, id) in `records` until the call ends or `unlock_records` releases the lock."""
        await self.locks.acquire(Scope.build_record_lock_name(model, record_id) for model, record_id in records)

    async def unlock_records(self, records: Iterable[tuple[str, int]]) -> None:
        """Release the lock of each (model, id) in `records`."""
        await self.locks.release(Scope.build_record_lock_name(model, record_id) for model, record_id in records)


@dataclass(frozen=True, kw_only=True)
class WriteContext(CallContext):
    """A `CallContext` with a unit of work, required by the functions that lock records or send changes."""

    work: UnitOfWork
    hourly_totals: HourlyTotals
    mail_history: MailHistory
    fetch_undo_quota_usage: Callable[[], Awaitable[int]]  # Returns the bytes of undo logs stored in the current day.

    @classmethod
    def from_call_context(
        cls,
        ctx: CallContext,
        work: UnitOfWork,
        hourly_totals: HourlyTotals,
        mail_history: MailHistory,
        fetch_undo_quota_usage: Callable[[], Awaitable[int]],
    ) -> Self:
        """Return a `WriteContext` with the fields of `ctx`, the unit of work `work` and the caller's usage counters."""
        values = {attribute.name: getattr(ctx, attribute.name) for attribute in fields(CallContext)}
        return cls(
            **values,
            work=work,
            hourly_totals=hourly_totals,
            mail_history=mail_history,
            fetch_undo_quota_usage=fetch_undo_quota_usage,
        )

    def mark_irreversible(self, reason: str) -> None:
        """Mark the undo log as irreversible, and add a note with `reason` to the call's result."""
        self.work.journal.undo_log.mark_irreversible(reason)
        self.notes.add(f"This change can't be undone. {reason}")
