"""Plans the rows that refer to new records a second time, without accepting the edits made since the first plan."""

from dataclasses import replace

from app.changes.change import RecordChange
from app.changes.record_input import apply_commands
from app.context.call_context import CallContext
from app.data_io.importing.entries import ImportEntry
from app.data_io.importing.matching import RecordMatcher
from app.data_io.importing.planned_batches import PlannedBatches, PlannedRecord
from app.data_io.importing.planning import MAX_UNCOMPRESSED_ROWS, plan_rows
from app.rows.snapshots import Snapshot
from app.schema.fields import load_all_fields


async def replan_dependent_rows(
    matcher: RecordMatcher, entries: list[ImportEntry], authorized: PlannedBatches
) -> PlannedBatches:
    """Return a new plan of `entries`, whose `before` values are those of the `authorized` plan.

    A value that was edited in between is thus a conflict, also if the authorized plan left that value unchanged.
    """
    planned = await plan_rows(matcher, entries)
    if not planned.updated_count:
        return planned
    authorized_rows = await _collect_planned_rows(authorized, {entry.row for entry in entries})
    deferred_fields = {reference.field.name for entry in entries for reference in entry.pending_references}
    result = PlannedBatches(MAX_UNCOMPRESSED_ROWS)
    async for records in planned:
        await result.add_records(
            [
                PlannedRecord(rows, await _reset_old_values(matcher.ctx, change, authorized_rows, deferred_fields))
                for rows, change in records
            ]
        )
    return result


async def _collect_planned_rows(planned: PlannedBatches, row_numbers: set[int]) -> Snapshot:
    snapshot: Snapshot = {}
    async for records in planned:
        changes = (item for rows, change in records if rows[0] in row_numbers for item in change.iter_tree())
        for record_change in changes:
            for row in record_change.before:
                snapshot.setdefault((record_change.model, row["id"]), {}).update(row)
    return snapshot


async def _reset_old_values(
    ctx: CallContext, record_change: RecordChange, authorized_rows: Snapshot, deferred_fields: set[str]
) -> RecordChange:
    """Return `record_change` and its lines with the `before` values of `authorized_rows`.

    A line that `authorized_rows` lacks was unchanged, so it had the file's values, except in `deferred_fields`.
    """
    fields, before = await load_all_fields(ctx, record_change.model), []
    for row in record_change.before:
        file_values = {
            name: apply_commands(value, row.get(name, [])) if fields[name].type == "many2many" else value
            for name, value in record_change.get_expected_values().items()
            if name not in deferred_fields and fields[name].type not in ("one2many", "binary")
        }
        before.append(row | authorized_rows.get((record_change.model, row["id"]), file_values))
    lines = {
        name: [await _reset_old_values(ctx, line, authorized_rows, deferred_fields) for line in line_changes]
        for name, line_changes in record_change.lines.items()
    }
    return replace(record_change, before=tuple(before), lines=lines)
