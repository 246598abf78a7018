"""Measures a change against the undo limits before it is sent. Only the plan is used, so Odoo is not queried."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from app.changes.change import Change, ChangeKind, RecordChange, UndoSize
from app.context.undo_log import BULK_CREATE_THRESHOLD, UndoLog

REVISION_OVERHEAD_BYTES = 80  # The size of a revision that has no values.
# The undo log detects a change to a new attachment by its checksum, and doesn't store these fields.
ATTACHMENT_CONTENT_FIELDS = frozenset(("datas", "raw", "db_datas"))
# With `bin_size`, Odoo returns the size of a binary field's content, such as "4.50 Kb", in place of the content.
BINARY_SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) (bytes|[kKMG][bB])")
BYTES_BY_UNIT_PREFIX = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def measure_change(change: Change) -> UndoSize:
    """Return the size that `change` adds to the undo log. The size is zero if no undo of `change` is recorded."""
    if change.kind not in (ChangeKind.STANDARD, ChangeKind.IMPORT):
        return UndoSize()
    if change.undo_size is not None:
        return change.undo_size
    return measure_record_changes([item for item in change.record_changes if item.action in ("create", "write")])


def measure_record_changes(record_changes: list[RecordChange]) -> UndoSize:
    """Return the count of all records of `record_changes`, lines and side effects included, and their values' size."""
    has_lines = any(record_change.lines for record_change in record_changes)
    is_bulk_create = not has_lines and sum(not item.ids for item in record_changes) >= BULK_CREATE_THRESHOLD
    existing_records: set[tuple[str, int]] = set()
    created_count = byte_count = 0
    for root in record_changes:
        for created in _iter_creations(root):
            created_count += 1
            byte_count += 0 if is_bulk_create else _measure_new_record(created)
        for record_change in root.iter_tree():
            existing_records.update((record_change.model, record_id) for record_id in record_change.ids)
            byte_count += _measure_update(record_change) if record_change.ids else 0
    record_count = created_count + len(existing_records)
    return UndoSize(record_count, byte_count + record_count * REVISION_OVERHEAD_BYTES)


def measure_undo_log(undo_log: UndoLog) -> UndoSize:
    """Return the size of the transactions that `undo_log` already holds."""
    revisions = (revision for transaction in undo_log.transactions for revision in transaction.revisions)
    return UndoSize(
        len({(node.model, node.id) for root in revisions for node in root.iter_tree()}), undo_log.planned_size
    )


def _iter_creations(record_change: RecordChange) -> Iterator[RecordChange]:
    if not record_change.ids:
        yield record_change
    for line in record_change.iter_lines():
        yield from _iter_creations(line)


def _measure_new_record(record_change: RecordChange) -> int:
    omitted_names = ATTACHMENT_CONTENT_FIELDS.union(record_change.lines)
    return _measure_json({name: value for name, value in record_change.values.items() if name not in omitted_names})


def _measure_update(record_change: RecordChange) -> int:
    """Return the size of the old and new values of every record. Lines are measured as separate record changes."""
    new_values = {name: value for name, value in record_change.after.items() if name not in record_change.lines}
    old_bytes = sum(
        len(name) + _measure_old_value(row.get(name)) for row in record_change.before for name in new_values
    )
    return old_bytes + _measure_json(new_values) * len(record_change.ids)


def _measure_old_value(value: Any) -> int:
    if isinstance(value, str) and (match := BINARY_SIZE_PATTERN.fullmatch(value)):
        return int(float(match[1]) * BYTES_BY_UNIT_PREFIX[match[2][0].lower()] * 4 / 3)  # As base64.
    return _measure_json(value)


def _measure_json(value: Any) -> int:
    return len(orjson.dumps(value, default=str))
