"""Checks the rows of an import that can't be planned yet, because an earlier batch step may change its records."""

import asyncio

from app.changes.input_parser import build_record_input
from app.changes.record_input import RecordInput
from app.context.unit_of_work import WriteContext
from app.data_io.importing.dependencies import group_by_dependency_level
from app.data_io.importing.entries import ImportEntry
from app.data_io.importing.matching import RecordMatcher
from app.data_io.importing.planning import iter_entry_batches, match_rows, move_errors
from app.data_io.importing.table import ImportTable, RowErrorList
from app.operations.name_lookups import NameLookup, list_references, look_up_references, look_up_targets
from app.schema.fields import Model


async def check_entries(
    ctx: WriteContext, model: Model, table: ImportTable, entries: list[ImportEntry], keys: list[str]
) -> list[NameLookup]:
    """Add the errors that don't depend on Odoo's records to `table.errors`. Return the lookups that found nothing."""
    matcher = RecordMatcher(ctx, model, keys, {}, clear_blanks=False, add_lines=True, errors=RowErrorList())
    await match_rows(matcher, entries)
    # Grouping removes the references to the file's own new records.
    await asyncio.to_thread(group_by_dependency_level, model, table, entries)
    failed_lookups = {}
    for batch in iter_entry_batches(entries):
        inputs = [await _build_input(ctx, model, entry) for entry in batch]
        for record_input, entry in zip(inputs, batch, strict=True):
            move_errors(record_input, entry, table.errors)
        for lookup in [*await look_up_targets(ctx, inputs), *await look_up_references(ctx, list_references(inputs))]:
            if lookup.error and not lookup.has_matches:  # A record's stored value or form may choose among matches.
                failed_lookups[lookup.model, lookup.name, lookup.missing_id] = lookup
    return list(failed_lookups.values())


async def _build_input(ctx: WriteContext, model: Model, entry: ImportEntry) -> RecordInput:
    return await build_record_input(ctx, model, [entry.record_id] if entry.record_id else [], entry)
