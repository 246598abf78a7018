"""Represents a whole import as one `Change`, so that it is authorized once, before its first transaction."""

import orjson

from app.approvals.enforcement import check_odoo_permissions
from app.changes.change import Change, ChangeKind, RecordChange, UndoSize
from app.changes.condensing import condense_record_changes
from app.changes.undo_size import measure_record_changes
from app.context.unit_of_work import WriteContext
from app.data_io.importing.planned_batches import PlannedBatches
from app.schema.fields import Model
from app.utils.units import MIB

# An import above either limit is condensed.
MAX_UNCONDENSED_RECORDS = 10_000
MAX_UNCONDENSED_BYTES = 8 * MIB


async def build_combined_change(ctx: WriteContext, model: Model, planned: PlannedBatches) -> Change:
    """Return all `planned` records as one change. Raise if Odoo's access rights deny an operation of the change."""
    record_changes: list[RecordChange] = []
    undo_size, value_bytes, is_condensed = UndoSize(), 0, False
    async for records in planned:
        batch = [record.record_change for record in records]
        record_changes += batch
        undo_size += measure_record_changes(batch)
        value_bytes += sum(len(orjson.dumps(record_change.after)) for record_change in batch)
        byte_count = max(value_bytes, undo_size.byte_count)
        if is_condensed := undo_size.record_count > MAX_UNCONDENSED_RECORDS or byte_count > MAX_UNCONDENSED_BYTES:
            record_changes = condense_record_changes(record_changes)
    change = Change(
        model.name,
        record_changes,
        ctx.odoo.context | model.rules.save_context,
        kind=ChangeKind.IMPORT,
        full_content=planned if is_condensed else None,
        undo_size=undo_size,
    )
    await check_odoo_permissions(ctx, change)
    return change
