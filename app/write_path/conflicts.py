"""Stops a transaction that would overwrite a value which someone else has edited since the change was planned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from app import Json
from app.changes.change import Change, ChangeKind, RecordChange
from app.changes.record_input import apply_commands
from app.changes.verification import pair_changes_with_ids
from app.context.unit_of_work import WriteContext
from app.errors import RejectedError
from app.rows.by_id import find_rows
from app.rows.snapshots import RecordKey, Snapshot, normalize_raw_value
from app.schema.fields import X2MANY_TYPES, Field, load_all_fields, load_model
from app.values.conversion import convert_from_odoo
from app.write_path.linked_records import find_linked_records

MAX_LISTED_CONFLICTS = 20
MAX_NAMED_CONFLICTS = 5


class EditConflictError(RejectedError):
    """A transaction was not sent, because it would overwrite the edits in `details["conflicts"]`."""


class PlannedWrite(NamedTuple):
    """The write of `new_value` to one field of one record, which had `planned_value` when the write was planned."""

    record: RecordKey
    field: Field
    planned_value: Any
    new_value: Any

    def get_current_value(self, rows: Snapshot) -> Any:
        """Return the normalized value of the field in `rows`."""
        return _normalize_value(self.field, rows[self.record][self.field.name])

    def is_in_rows(self, rows: Snapshot) -> bool:
        """Return whether `rows` has a value for the field."""
        return self.field.name in rows.get(self.record, ())

    def overwrites_edit(self, rows: Snapshot) -> bool:
        """Return whether the write would revert a difference between `planned_value` and the value in `rows`."""
        current_value = self.get_current_value(rows)
        if self.field.type not in X2MANY_TYPES:
            return current_value not in (self.planned_value, _normalize_value(self.field, self.new_value))
        current_ids = set(current_value or ())
        edited_ids = current_ids ^ set(self.planned_value or ())
        return bool(edited_ids & (current_ids ^ set(apply_commands(self.new_value or [], list(current_ids)))))


async def check_edit_conflicts(ctx: WriteContext, change: Change, snapshot: Snapshot | None) -> None:
    """Raise `EditConflictError` if the transaction `change` would overwrite an edit that this call didn't cause.

    `snapshot` has the current values, if they were read for the undo log. Only the values that it doesn't show to be
    unedited are read again, in the way that planning read them.
    """
    if not _can_detect_edits(ctx, change, snapshot):
        return
    ctx = ctx.with_odoo_context(change.context)
    writes = _remove_safe_writes(await _list_planned_writes(ctx, change), snapshot or {})
    rows = await _fetch_current_rows(ctx, writes)
    conflicts = [write for write in writes if write.is_in_rows(rows) and write.overwrites_edit(rows)]
    if conflicts and (conflicts := await _remove_own_effects(ctx, conflicts, rows)):
        raise await _build_conflict_error(ctx, conflicts, rows)


def record_written_values(ctx: WriteContext, change: Change, ids: list[int]) -> None:
    """Add the values of `change`, which Odoo has committed for the records `ids`, to `ctx.work.written_values`."""
    if change.request or not change.is_persistent:
        return
    saved_records = pair_changes_with_ids(change.record_changes, ids)
    saved_records += [(item, record_id) for item in _iter_lines(change.record_changes) for record_id in item.ids]
    for record_change, record_id in saved_records:
        ctx.work.written_values.add_values((record_change.model, record_id), record_change.values)


def _can_detect_edits(ctx: WriteContext, change: Change, snapshot: Snapshot | None) -> bool:
    """Return False if `change` was planned just now and has no `snapshot`, or if its planned values are obsolete."""
    if not change.is_persistent or not (ctx.work.journal.entries or snapshot or change.kind is ChangeKind.IMPORT):
        return False
    return change.kind is not ChangeKind.UNDO or _is_independent_reversal(ctx, change)


def _is_independent_reversal(ctx: WriteContext, change: Change) -> bool:
    """Return whether the undo's earlier transactions wrote only other records of the model of `change`.

    An undo plans all transactions at once, and reverting one step of a batch may alter the next step's records.
    """
    entries = [entry for entry in ctx.work.journal.entries if not entry.is_side_effect]
    ids = {record_id for record_change in change.record_changes for record_id in record_change.ids}
    return all(entry.model == change.model and ids.isdisjoint(entry.ids) for entry in entries)


def _iter_lines(record_changes: Iterable[RecordChange]) -> Iterator[RecordChange]:
    for record_change in record_changes:
        yield from record_change.iter_lines()
        yield from _iter_lines(record_change.iter_lines())


async def _list_planned_writes(ctx: WriteContext, change: Change) -> list[PlannedWrite]:
    writes = []
    for record_change in (*change.record_changes, *_iter_lines(change.record_changes)):
        for row in record_change.before:
            fields, record = await load_all_fields(ctx, record_change.model), (record_change.model, row["id"])
            writes += [
                PlannedWrite(record, fields[name], _normalize_value(fields[name], row[name]), value)
                for name, value in record_change.values.items()
                if name in row
            ]
    return writes


def _remove_safe_writes(writes: list[PlannedWrite], snapshot: Snapshot) -> list[PlannedWrite]:
    return [write for write in writes if not write.is_in_rows(snapshot) or write.overwrites_edit(snapshot)]


async def _fetch_current_rows(ctx: WriteContext, writes: list[PlannedWrite]) -> Snapshot:
    writes_by_model = defaultdict(list)
    for write in writes:
        writes_by_model[write.record[0]].append(write)
    snapshot: Snapshot = {}
    for model, group in writes_by_model.items():
        ids, names = {write.record[1] for write in group}, {write.field.name for write in group}
        rows = await find_rows(ctx, await load_model(ctx, model), sorted(ids), sorted(names))
        snapshot |= {(model, record_id): row for record_id, row in rows.items()}
    return snapshot


async def _remove_own_effects(ctx: WriteContext, conflicts: list[PlannedWrite], rows: Snapshot) -> list[PlannedWrite]:
    """Return `conflicts` without the values that result from the call's earlier transactions.

    Such a value is in the undo log, or Odoo has copied it from a linked record to which the call wrote that value.
    """
    if not ctx.work.journal.entries:
        return conflicts
    logged_rows, conflicts_by_field = _collect_logged_rows(ctx), defaultdict(list)
    for write in conflicts:
        if not write.is_in_rows(logged_rows) or write.get_current_value(logged_rows) != write.get_current_value(rows):
            conflicts_by_field[write.field].append(write)

    remaining: list[PlannedWrite] = []
    for field, group in conflicts_by_field.items():
        linked_records = await find_linked_records(ctx, field, [write.record[1] for write in group])
        for write in group:
            value, sources = write.get_current_value(rows), linked_records[write.record[1]]
            if not any(ctx.work.written_values.has_value(source, field.name, value) for source in sources):
                remaining.append(write)
    return sorted(remaining, key=lambda write: (write.record, write.field.name))


def _collect_logged_rows(ctx: WriteContext) -> Snapshot:
    """Return the latest values that the call's undo log has for each record."""
    rows: Snapshot = defaultdict(dict)
    for revision in ctx.work.journal.undo_log.get_all_revisions():
        rows[revision.model, revision.id] |= revision.after or {}
    return rows


def _normalize_value(field: Field, value: Any) -> Any:
    if field.type == "many2one" and isinstance(value, list | tuple):
        return value[0]
    is_normalized = field.type == "properties" and isinstance(value, dict)
    return (value if is_normalized else normalize_raw_value(field, value)) or False


async def _build_conflict_error(ctx: WriteContext, conflicts: list[PlannedWrite], rows: Snapshot) -> EditConflictError:
    details = [await _describe_conflict(ctx, write, rows) for write in conflicts[:MAX_LISTED_CONFLICTS]]
    names = ", ".join("{field} of {model} {id}".format_map(conflict) for conflict in details[:MAX_NAMED_CONFLICTS])
    if len(conflicts) > MAX_NAMED_CONFLICTS:
        names += f", and {len(conflicts) - MAX_NAMED_CONFLICTS:,} more values"
    return EditConflictError(
        f"The call stopped, because it would overwrite values that have changed since it was planned: {names}. "
        "Review `conflicts` first: sending the call again overwrites them.",
        conflicts=details,
    )


async def _describe_conflict(ctx: WriteContext, write: PlannedWrite, rows: Snapshot) -> Json:
    model, record_id = write.record
    is_visible = write.field.name in (await load_model(ctx, model)).fields  # An onchange may set a hidden field.
    raw_values = {"expected": write.planned_value, "found": write.get_current_value(rows)} if is_visible else {}
    values = {key: convert_from_odoo(ctx, write.field, value) for key, value in raw_values.items()}
    return {"model": model, "id": record_id, "field": write.field.name, **values}
