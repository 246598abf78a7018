"""Plans a file's entries through the common write path, and converts validation errors to row errors."""

from collections.abc import Iterator
from dataclasses import replace

from app import Json
from app.changes.change import ChangeKind, RecordChange
from app.changes.intents import RecordValues, SaveIntent
from app.changes.record_input import RecordInput
from app.changes.validation import build_resolved_inputs
from app.context.call_context import CallContext
from app.data_io.importing.duplicate_lines import drop_duplicate_lines
from app.data_io.importing.entries import ImportEntry
from app.data_io.importing.matching import RecordMatcher
from app.data_io.importing.planned_batches import PlannedBatches, PlannedRecord
from app.data_io.importing.table import RowError, RowErrorList
from app.errors import InvalidInputError
from app.odoo.metadata import fetch_default_values
from app.rows.by_id import find_rows
from app.schema.fields import NUMERIC_TYPES, Field, Model, load_all_fields
from app.utils.concurrency import iter_batches, yield_to_event_loop
from app.write_path.plan import plan_change

PLANNING_BATCH_SIZE = 1000
MAX_UNCOMPRESSED_ROWS = 10_000
MIN_DELEGATED_FIELDS = 4  # A many2one with at least this many related fields is treated as an `_inherits` parent.


async def match_rows(matcher: RecordMatcher, entries: list[ImportEntry]) -> None:
    """Match `entries` to existing records, and apply `matcher.defaults` to the unmatched entries."""
    await _validate_defaults(matcher)
    for batch in iter_entry_batches(entries):
        await matcher.ctx.work.job.save_and_check_interruption()
        await matcher.match_entries(batch)
        await yield_to_event_loop()
        if matcher.defaults:
            _apply_defaults(batch, matcher.defaults)


async def plan_rows(matcher: RecordMatcher, entries: list[ImportEntry], *, dry_run: bool = False) -> PlannedBatches:
    """Return the planned changes, and add any errors to `matcher.errors`.

    Entries without pending references are cleared once they are planned, to free their memory.
    """
    planned_batches, errors = PlannedBatches(MAX_UNCOMPRESSED_ROWS), matcher.errors
    missing_value_count = 0  # Missing values are the only errors that don't stop later batches from being stored.
    for batch in iter_entry_batches(entries):
        await matcher.ctx.work.job.save_and_check_interruption()
        records = await _plan_batch(matcher, batch)
        if len(errors) == missing_value_count:
            await planned_batches.add_records(records)
            if dry_run:
                errors.extend(await _find_missing_values(matcher.ctx, matcher.model, records))
            missing_value_count = len(errors)
        for entry in batch:
            if not entry.pending_references:
                entry.clear()
                entry.lines.clear()
    return planned_batches


def iter_entry_batches(entries: list[ImportEntry]) -> Iterator[list[ImportEntry]]:
    """Yield `entries` in batches of about `PLANNING_BATCH_SIZE` rows."""
    return iter_batches(entries, lambda entry: len(entry.rows), PLANNING_BATCH_SIZE)


async def _validate_defaults(matcher: RecordMatcher) -> None:
    records = [RecordValues([], matcher.defaults)]
    [defaults_input] = await build_resolved_inputs(matcher.ctx, matcher.model, records, lock_records=False)
    for record_input in defaults_input.iter_tree():
        for error in record_input.errors.values():
            raise error.with_message(f"In `defaults`: {error}")


def _apply_defaults(entries: list[ImportEntry], defaults: Json) -> None:
    for entry in entries:
        if entry.record_id:
            continue
        entry.update(defaults | entry)
        if entry.blank_fields & defaults.keys():
            entry.blank_fields = entry.blank_fields.difference(defaults)


async def _plan_batch(matcher: RecordMatcher, entries: list[ImportEntry]) -> list[PlannedRecord]:
    """Plan `entries`, omitting existing records that would not change."""
    ctx, model = matcher.ctx, matcher.model

    async def prepare_inputs(record_inputs: list[RecordInput]) -> None:
        await drop_duplicate_lines(ctx, record_inputs, add_lines=matcher.add_lines)
        await _check_required_cells(ctx, model, record_inputs, entries)

    def collect_errors(record_inputs: list[RecordInput]) -> None:
        for record_input, entry in zip(record_inputs, entries, strict=True):
            move_errors(record_input, entry, matcher.errors)

    records = [
        RecordValues([entry.record_id] if entry.record_id else [], entry, entry.external_id) for entry in entries
    ]
    # An import may have too many records to keep locked, so each transaction locks its own records instead.
    intent = SaveIntent(
        model, records, ChangeKind.IMPORT, before_form=prepare_inputs, handle_errors=collect_errors, lock_records=False
    )
    change = await plan_change(ctx, intent)
    deferred_rows = await _read_deferred_fields(ctx, model, entries)
    return [
        PlannedRecord(entry.rows, _add_deferred_values(record_change, entry, deferred_rows))
        for entry, record_change in zip(entries, change.record_changes, strict=True)
        if record_change.after or not record_change.ids or entry.pending_references
    ]


async def _read_deferred_fields(ctx: CallContext, model: Model, entries: list[ImportEntry]) -> dict[int, Json]:
    """Return, by id, the stored values that the unresolved pending references of `entries` will overwrite."""
    cells = [
        (entry.record_id, reference.field.name)
        for entry in entries
        for reference in entry.pending_references
        if entry.record_id and reference.owner is entry and reference.field.name not in entry
    ]
    return await find_rows(ctx, model, list({cell[0] for cell in cells}), list({cell[1] for cell in cells}))


def _add_deferred_values(record_change: RecordChange, entry: ImportEntry, stored_rows: dict[int, Json]) -> RecordChange:
    """Return `record_change` with a description of each reference of `entry` to a record that another row creates.

    The values that these references will overwrite are added to `before` from `stored_rows`.
    """
    deferred_values = tuple(
        (reference.field.label, f"The new record of row {target.row}")
        for reference in entry.pending_references
        for target in reference.values
        if isinstance(target, ImportEntry)
    )
    if not deferred_values:
        return record_change
    before = tuple(stored_rows.get(row["id"], {}) | row for row in record_change.before)
    return replace(record_change, before=before, deferred_values=deferred_values)


def move_errors(root_input: RecordInput, root_entry: ImportEntry, errors: RowErrorList) -> None:
    """Move the errors of `root_input` and its lines to `errors`, each with its row number and header."""
    for record_input in root_input.iter_tree():
        entry = record_input.raw_values if isinstance(record_input.raw_values, ImportEntry) else root_entry
        for field_name, error in record_input.errors.items():
            errors.append(RowError(entry.row, entry.headers.get(field_name), error))
        record_input.errors.clear()


async def _check_required_cells(
    ctx: CallContext, model: Model, record_inputs: list[RecordInput], entries: list[ImportEntry]
) -> None:
    """Add an error for each blank cell that would clear a required field, or leave a required field unset on create."""
    required_fields = _get_required_blank_fields(model, entries)
    defaults = await fetch_default_values(ctx.odoo, model.name, required_fields) if required_fields else {}
    for entry, record_input in zip(entries, record_inputs, strict=True):
        for name in entry.blank_fields.intersection(required_fields):
            is_missing = name in record_input.values if record_input.ids else defaults.get(name, False) is False
            if is_missing:
                label = model.fields[name].label
                record_input.errors[name] = InvalidInputError(f"{label} is required, and the cell is blank.")


def _get_required_blank_fields(model: Model, entries: list[ImportEntry]) -> list[str]:
    blank_fields = model.filter_existing_fields(*{name for entry in entries for name in entry.blank_fields})
    return [name for name in blank_fields if model.fields[name].required and not model.fields[name].depends]


async def _find_missing_values(ctx: CallContext, model: Model, records: list[PlannedRecord]) -> list[RowError]:
    """Return an error for each required field that a new record's form leaves empty.

    Only a dry run needs this check, since Odoo rejects such a record on create.
    """
    fields = await load_all_fields(ctx, model.name)
    errors_by_field = {
        name: InvalidInputError(f"{field.label} is required. Give {name} a column, or a value in `defaults`.")
        for name, field in fields.items()
        if _is_input_required(field, fields)
    }
    return [
        RowError(rows[0], None, error)
        for rows, change in records
        for name, error in errors_by_field.items()
        if not change.ids and name in change.form_values and not (change.form_values[name] or change.values.get(name))
    ]


def _is_input_required(field: Field, fields: dict[str, Field]) -> bool:
    """Return whether the user must set `field`. Odoo creates an `_inherits` parent, such as `product_tmpl_id`."""
    if not field.required or field.is_readonly_in_state("draft") or field.depends:
        return False
    if field.type in (*NUMERIC_TYPES, "boolean"):
        return False
    delegated_count = sum(other.related == f"{field.name}.{other.name}" for other in fields.values())
    return delegated_count < MIN_DELEGATED_FIELDS
