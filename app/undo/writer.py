"""Stores the undo log of a running call incrementally, so that the log survives a crash at any point."""

import secrets
from dataclasses import dataclass

from app.context.journal import ChangeJournal
from app.context.undo_log import PendingTransaction
from app.errors import RejectedError, StoreUnavailableError
from app.storage import HeldLock, LockSet, Scope
from app.undo.repository import ALREADY_UNDONE_REASON, StoredUndoLog, UndoLogRepository

# Each save rewrites the inline transactions. Moving them to a part above this size makes the total cost linear.
MAX_INLINE_BYTES = 64 * 1024


@dataclass
class UndoLogWriter:
    """Stores `journal.undo_log` under `change_id`. Each save is fenced by the lock of that change."""

    repository: UndoLogRepository
    locks: LockSet
    journal: ChangeJournal
    change_id: str = ""
    _part_count: int = 0
    _inline_start_index: int = 0  # The number of transactions that are stored in parts.
    _inline_start_size: int = 0  # The size of those transactions.
    _charged_size: int = 0  # The bytes that are already counted against the caller's quota.
    _saved_state: tuple[int, str] | None = None  # The size and obstacle of the stored log, unless it has `pending`.

    def assign_change_id(self) -> None:
        """Set `change_id`, unless it is set. The caller must acquire the lock of that change before `save_log`."""
        self.change_id = self.change_id or secrets.token_hex(6)

    async def resume_log(self, change_id: str) -> bool:
        """Continue the log `change_id` of a job's previous attempt, and return whether that log exists."""
        await self.locks.acquire([Scope.build_undo_lock_name(change_id)])
        self.change_id = change_id
        stored_log = await self.repository.get_stored_log(change_id)
        undo_log = stored_log and await self.repository.assemble_log(change_id, stored_log)
        if not stored_log or not undo_log:
            return False
        if undo_log.obstacle == ALREADY_UNDONE_REASON:
            raise RejectedError(
                "The first part of this job has been undone. Start it again with another idempotency_key."
            )
        self.journal.undo_log, self._charged_size = undo_log, undo_log.size
        self._part_count, self._inline_start_index = stored_log.part_count, stored_log.inline_start_index
        return True

    async def save_log(self, pending: PendingTransaction | None = None) -> None:
        """Store the log, with a `pending` transaction that is not in it yet. An unchanged log is not stored again."""
        undo_log = self.journal.undo_log
        state = None if pending else (undo_log.size, undo_log.obstacle)
        if state and state == self._saved_state:
            return
        if pending and undo_log.size - self._inline_start_size > MAX_INLINE_BYTES:
            await self._save_part()
        self._saved_state = None
        stored_log = StoredUndoLog.from_log(undo_log, self._part_count, self._inline_start_index, pending)
        await self.repository.put_log(self.change_id, stored_log, self._lock)
        self._saved_state = state
        if undo_log.size > self._charged_size:
            size, self._charged_size = undo_log.size - self._charged_size, undo_log.size
            await self.repository.consume_quota(size)

    async def try_save_log(self, pending: PendingTransaction | None = None) -> bool:
        """Store the log, and return False on a store failure, which must not fail a call that Odoo has committed."""
        try:
            await self.save_log(pending)
        except StoreUnavailableError:
            return False
        return True

    @property
    def _lock(self) -> HeldLock:
        return self.locks.build_held_lock(Scope.build_undo_lock_name(self.change_id))

    async def _save_part(self) -> None:
        undo_log = self.journal.undo_log
        transactions = undo_log.transactions[self._inline_start_index :]
        await self.repository.put_part(self.change_id, self._part_count, transactions, self._lock)
        self._part_count += 1
        self._inline_start_index, self._inline_start_size = len(undo_log.transactions), undo_log.size
