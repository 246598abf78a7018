"""Detects conflicts with later changes, and computes the expected values after undoing each transaction."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.context.undo_log import Revision, Transaction, UndoLog
from app.context.unit_of_work import WriteContext
from app.model_rules.conventions import FOLLOWERS_FIELD
from app.rows.snapshots import RecordKey, Snapshot, take_snapshot
from app.schema.fields import X2MANY_TYPES, Field, load_all_fields, load_model
from app.values.conversion import convert_from_odoo


async def fetch_current_snapshot(ctx: CallContext, revisions: list[Revision]) -> Snapshot:
    """Return the current values of the records of `revisions`."""
    ids: dict[str, set[int]] = defaultdict(set)
    field_names: dict[str, set[str]] = defaultdict(set)
    for revision in revisions:
        ids[revision.model].add(revision.id)
        field_names[revision.model].update(revision.after or ())
    snapshot: Snapshot = {}
    for model in ids:
        snapshot |= await take_snapshot(ctx, model, ids[model], field_names[model])
    return snapshot


@dataclass
class UndoPlanner:
    """Simulates an undo on a copy of the records' current values, and collects its `conflicts`."""

    ctx: WriteContext
    undo_log: UndoLog
    current_snapshot: Snapshot = field(default_factory=dict)
    conflicts: list[Json] = field(default_factory=list)
    _simulated_snapshot: Snapshot = field(default_factory=dict)

    async def compute_target_snapshots(self) -> list[tuple[Transaction, Snapshot]]:
        """Lock the records, and return each transaction, newest first, with the expected snapshot after its undo."""
        if self.undo_log.caveat:
            self.ctx.notes.add(self.undo_log.caveat)
        transactions = self.undo_log.transactions[::-1]
        await self.ctx.work.lock_records(map(_get_record_key, self.undo_log.get_all_revisions()))
        await self._load_current_snapshot(transactions)
        return [(transaction, await self._simulate_undo(transaction)) for transaction in transactions]

    def get_remaining_creations(self) -> list[Revision]:
        """Return the revisions of the created records that are in `current_snapshot`, which the undo would delete."""
        creations = (revision for revision in self.undo_log.get_all_revisions() if revision.before is None)
        return [revision for revision in creations if _get_record_key(revision) in self.current_snapshot]

    async def _load_current_snapshot(self, transactions: list[Transaction]) -> None:
        for transaction in transactions:  # Use each transaction's context: values may depend on language or company.
            transaction_ctx = self.ctx.with_odoo_context(transaction.context)
            snapshot = await fetch_current_snapshot(transaction_ctx, transaction.get_all_revisions())
            self.current_snapshot |= {key: row | self.current_snapshot.get(key, {}) for key, row in snapshot.items()}
        self._simulated_snapshot = {key: dict(row) for key, row in self.current_snapshot.items()}

    async def _simulate_undo(self, transaction: Transaction) -> Snapshot:
        """Check `transaction` for conflicts, revert it in `_simulated_snapshot`, and return the remaining rows."""
        self._check_records_exist(transaction)
        rows = self._simulated_snapshot
        revisions = [revision for revision in transaction.get_all_revisions() if _get_record_key(revision) in rows]
        for revision in revisions:
            await self._check_revision(revision)
        for revision in revisions:
            rows[_get_record_key(revision)] |= revision.before or {}
        remaining_keys = (_get_record_key(revision) for revision in revisions if revision.before is not None)
        return {key: dict(rows[key]) for key in remaining_keys}

    def _check_records_exist(self, transaction: Transaction) -> None:
        for root_revision in transaction.revisions:
            for revision in root_revision.iter_tree():
                is_update = revision.before is not None and revision.after is not None
                if is_update and _get_record_key(revision) not in self.current_snapshot:
                    self._add_conflict(revision, "It has been deleted.")

    async def _check_revision(self, revision: Revision) -> None:
        """Add a conflict for each field of `revision` that was removed, changed again, or became read-only."""
        model, fields = await load_model(self.ctx, revision.model), await load_all_fields(self.ctx, revision.model)
        row = self._simulated_snapshot[_get_record_key(revision)]
        for name, expected_value in (revision.after or {}).items():
            if name not in row:
                self._add_conflict(revision, f"Its field {name} no longer exists.")
            elif self._is_value_overwritten(revision, fields[name], expected_value, row[name]):
                raw_values = {"expected": expected_value, "found": row[name]} if name in model.fields else {}
                details = {key: convert_from_odoo(self.ctx, fields[name], value) for key, value in raw_values.items()}
                self._add_conflict(revision, f"Its {name} has changed again.", field=name, **details)
        for name in (revision.before or {}).keys() & row.keys():
            if _is_read_only_by_state(fields[name], row):
                self._add_conflict(revision, f"Its {name} is read-only in its current state.")

    def _is_value_overwritten(self, revision: Revision, field: Field, expected_value: Any, current_value: Any) -> bool:
        """Return whether another change has overwritten `expected_value`.

        A value that is already restored is not a conflict, so that an interrupted undo can be retried.
        """
        if revision.before is not None:
            if field.type == "one2many":  # Each line has its own revision.
                return False
            return current_value not in (expected_value, revision.before.get(field.name, expected_value))
        if field.name == FOLLOWERS_FIELD:  # `find_follower_conflicts` checks who added each follower.
            return False
        if field.type in X2MANY_TYPES:  # A later step of the same call may have linked records via the inverse field.
            differing_ids = set(current_value) ^ set(expected_value)
            return any((field.relation, record_id) not in self.current_snapshot for record_id in differing_ids)
        return bool(current_value != expected_value)

    def _add_conflict(self, revision: Revision, message: str, **details: Any) -> None:
        self.conflicts.append({"model": revision.model, "id": revision.id, "message": message, **details})


def _get_record_key(revision: Revision) -> RecordKey:
    return revision.model, revision.id


def _is_read_only_by_state(field: Field, row: Json) -> bool:
    return field.is_readonly_in_state(row.get("state")) and not field.is_readonly_in_state("draft")
