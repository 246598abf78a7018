"""Stores the undo log of each call."""

from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from app.context.undo_log import PendingTransaction, Transaction, UndoLog
from app.storage import EncryptedStore, HeldLock, Repository, Scope
from app.storage.encrypted import EntryName
from app.storage.locks import build_lost_lock_error
from app.utils.units import DAY

RETENTION_DAYS = 30
PART_RETENTION_DAYS = 2 * RETENTION_DAYS  # A part must outlive its log, which a resumed job stores again days later.
ALREADY_UNDONE_REASON = "It has been undone already."  # Persisted and compared by value, so don't reword.
NO_CHANGE_REASON = "It changed nothing."
# Release 2.0.0 ignores `part_count` and `pending`, so this obstacle prevents it from undoing only part of a change.
LATER_RELEASE_REASON = "It needs a later release of the service. Try again after the upgrade."


class StoredUndoLog(UndoLog):
    """The stored form of an `UndoLog`, whose `transactions` follow those of `part_count` separate entries."""

    part_count: int = 0
    inline_start_index: int = 0  # The number of transactions in the parts.
    pending: PendingTransaction | None = None

    @classmethod
    def from_log(
        cls, undo_log: UndoLog, part_count: int, inline_start_index: int, pending: PendingTransaction | None
    ) -> Self:
        """Return the stored form of `undo_log`, whose transactions before `inline_start_index` are stored in parts."""
        if undo_log.obstacle or not (undo_log.transactions or pending):
            return cls(obstacle=undo_log.obstacle or NO_CHANGE_REASON)
        overrides = {
            "transactions": undo_log.transactions[inline_start_index:],
            "obstacle": LATER_RELEASE_REASON if part_count or pending else "",
        }
        return cls(
            **dict(undo_log) | overrides, part_count=part_count, inline_start_index=inline_start_index, pending=pending
        )


class UndoLogPart(BaseModel):
    """Consecutive transactions of a large undo log."""

    transactions: list[Transaction]


@dataclass(frozen=True)
class UndoLogRepository:
    """The undo logs of one caller, by change id."""

    encrypted_store: EncryptedStore
    scope: Scope

    async def get_log(self, change_id: str) -> UndoLog | None:
        """Return the undo log with `change_id`, or None if there is none or it has expired."""
        stored_log = await self.get_stored_log(change_id)
        return await self.assemble_log(change_id, stored_log) if stored_log else None

    async def get_stored_log(self, change_id: str) -> StoredUndoLog | None:
        """Return the entry of `change_id`, without its parts."""
        return await self._logs.get_fenced(self.scope.build_entry_name(change_id))

    async def assemble_log(self, change_id: str, stored_log: StoredUndoLog) -> UndoLog | None:
        """Return `stored_log` with its parts and its pending transaction, or None if a part is missing."""
        undo_log = UndoLog(**{name: getattr(stored_log, name) for name in UndoLog.model_fields})
        if not stored_log.part_count and not stored_log.pending:
            return undo_log
        undo_log.transactions, undo_log.obstacle = [], ""
        for index in range(stored_log.part_count):
            if not (part := await self._parts.get(self._build_part_name(change_id, index))):
                return None
            undo_log.transactions += part.transactions
        undo_log.transactions += stored_log.transactions
        if stored_log.pending:
            undo_log.add_unconfirmed_transaction(stored_log.pending)
        return undo_log

    async def put_log(self, change_id: str, stored_log: StoredUndoLog, lock: HeldLock) -> None:
        """Store `stored_log`. Raise StoreUnavailableError, and store nothing, unless `lock` is still held."""
        if not await self._logs.put_fenced(self.scope.build_entry_name(change_id), stored_log, lock):
            raise build_lost_lock_error()

    async def put_part(self, change_id: str, index: int, transactions: list[Transaction], lock: HeldLock) -> None:
        """Store `transactions` as the part `index`. Raise StoreUnavailableError unless `lock` is still held."""
        part = UndoLogPart(transactions=transactions)
        if not await self._parts.put_fenced(self._build_part_name(change_id, index), part, lock):
            raise build_lost_lock_error()

    async def mark_undone(self, change_id: str) -> None:
        """Replace the undo log for `change_id` with an empty log marked `ALREADY_UNDONE_REASON`."""
        await self._logs.put(self.scope.build_entry_name(change_id), StoredUndoLog(obstacle=ALREADY_UNDONE_REASON))

    async def consume_quota(self, size: int) -> int:
        """Count `size` bytes against the caller's daily quota, and return the total of the current quota window."""
        counter = await self.encrypted_store.backend.increment_counter(self.scope.build_undo_quota_key(), size, DAY)
        return counter.total

    async def fetch_quota_usage(self) -> int:
        """Return the bytes of undo logs that the caller has stored in the current quota window."""
        return await self.consume_quota(0)

    def _build_part_name(self, change_id: str, index: int) -> EntryName:
        return self.scope.build_entry_name(f"{change_id}\n{index}")

    @property
    def _logs(self) -> Repository[StoredUndoLog]:
        return Repository(self.encrypted_store, "change", StoredUndoLog, RETENTION_DAYS * DAY)

    @property
    def _parts(self) -> Repository[UndoLogPart]:
        return Repository(self.encrypted_store, "change-part", UndoLogPart, PART_RETENTION_DAYS * DAY)
