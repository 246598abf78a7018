"""Compares each input value with what Odoo stored after a write, to detect values that Odoo changed or ignored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from app import Json
from app.changes.change import RecordChange
from app.changes.record_input import CommandType, apply_commands
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import ServiceError
from app.model_rules import get_model_rules
from app.rows.row_filter import get_unfiltered_row_reader
from app.rows.snapshots import normalize_raw_value
from app.schema.fields import X2MANY_TYPES, Field, load_all_fields
from app.schema.properties import get_property_values
from app.utils.concurrency import iter_chunks
from app.values.comparison import is_same_value, is_value_stored
from app.values.conversion import convert_from_odoo

VERIFICATION_BATCH_SIZE = 2000

type SavedRecord = tuple[RecordChange, int]  # A change, and the id of one record that it created or wrote.


async def verify_stored_values(ctx: WriteContext, saved_records: list[SavedRecord]) -> None:
    """Add each input value that Odoo did not store to `journal.not_stored`. `saved_records` must share one model."""
    try:
        for chunk in iter_chunks(saved_records, VERIFICATION_BATCH_SIZE):
            ctx.work.journal.not_stored += await _find_differences(ctx, chunk)
    except ServiceError as error:  # Odoo has committed, so `error` must not be reported as a failed write.
        ctx.notes.add(f"Done, but the values could not be compared with what Odoo stored: {error.message}")


def pair_changes_with_ids(record_changes: list[RecordChange], ids: list[int]) -> list[SavedRecord]:
    """Return each of `ids` with its change. `ids` are the records of all `record_changes`, in the same order."""
    change_per_record = (record_change for record_change in record_changes for _ in range(len(record_change.ids) or 1))
    return list(zip(change_per_record, ids, strict=False))


def build_not_stored_entry(ctx: CallContext, field: Field, record_id: int, input_value: Any, stored_value: Any) -> Json:
    """Return an entry for a result's `not_stored`, from the raw `input_value` and `stored_value`."""
    return _build_entry(
        field, record_id, convert_from_odoo(ctx, field, input_value), convert_from_odoo(ctx, field, stored_value)
    )


def _build_entry(field: Field, record_id: int, input_value: Any, stored_value: Any) -> Json:
    return {"model": field.model, "id": record_id, "field": field.name, "given": input_value, "stored": stored_value}


async def _find_differences(ctx: CallContext, saved_records: list[SavedRecord]) -> list[Json]:
    """Return the `not_stored` entries for `saved_records` and their lines."""
    saved_records = [
        (record_change, record_id) for record_change, record_id in saved_records if record_change.input_fields
    ]
    if not saved_records:
        return []
    record_changes, ids = zip(*saved_records, strict=True)
    fields = await load_all_fields(ctx, record_changes[0].model)
    rows = await _read_rows(ctx, record_changes, list(ids))
    differences, parents_by_field = [], defaultdict(list)
    for record_change, record_id in saved_records:
        row = rows.get(record_id, {})
        differences += await _compare_row(ctx, fields, record_change, record_id, row)
        for name in record_change.lines.keys() & record_change.input_fields:
            parents_by_field[name].append((record_change, record_id, row.get(name, [])))
    for name, parents in parents_by_field.items():
        differences += await _find_line_differences(ctx, fields[name], parents)
    return differences


async def _compare_row(
    ctx: CallContext, fields: dict[str, Field], record_change: RecordChange, record_id: int, row: Json
) -> list[Json]:
    differences = []
    for name, value in record_change.get_expected_values().items():
        field = fields[name]
        if not await _is_input_value_stored(ctx, field, record_change, value, row):
            input_value = apply_commands(value, []) if field.type == "many2many" else value
            stored_value = normalize_raw_value(field, row.get(name, False))
            differences.append(build_not_stored_entry(ctx, field, record_id, input_value, stored_value))
    return differences


async def _read_rows(ctx: CallContext, record_changes: Sequence[RecordChange], ids: list[int]) -> dict[int, Json]:
    """Return the rows of `ids` by id, with the fields that `record_changes` set, and their currencies."""
    model = record_changes[0].model
    fields = await load_all_fields(ctx, model)
    names = {name for record_change in record_changes for name in record_change.get_expected_values()}
    names |= {fields[name].currency_field for name in names if fields[name].currency_field in fields}
    save_context = get_model_rules(model).save_context
    reader = get_unfiltered_row_reader(ctx, model, **save_context, active_test=False, bin_size=True)
    return {row["id"]: row for row in await reader.read_rows(ids, list(names) or ["id"], load=None)}


async def _is_input_value_stored(
    ctx: CallContext, field: Field, record_change: RecordChange, input_value: Any, row: Json
) -> bool:
    """Return whether `row` holds `input_value` in `field`, apart from Odoo's rounding and formatting."""
    stored_value = row.get(field.name, False)
    if field.type in X2MANY_TYPES:
        previous_row = next((before for before in record_change.before if before["id"] == row.get("id")), {})
        return _has_applied_commands(input_value, previous_row.get(field.name, []), set(stored_value or ()))
    if field.type == "properties":
        return _has_stored_properties(input_value, get_property_values(stored_value))
    if is_value_stored(field, input_value, stored_value):
        return True
    if field.type == "monetary" and (currency_id := row.get(field.currency_field)):  # Precision varies by currency.
        [currency] = await get_unfiltered_row_reader(ctx, "res.currency").read_rows([currency_id], ["decimal_places"])
        return is_value_stored(field, input_value, stored_value, currency["decimal_places"])
    return False


def _has_applied_commands(commands: list[list[Any]], previous_ids: list[int], stored_ids: set[int]) -> bool:
    """Return whether `stored_ids` contains every id that `commands` add, and no id that `commands` remove."""
    expected_ids = set(apply_commands(commands, previous_ids))
    unlinked_ids = {record_id for code, record_id, _ in commands if code in (CommandType.DELETE, CommandType.UNLINK)}
    removed_ids = {*previous_ids, *unlinked_ids} - expected_ids
    replaces_all = any(code == CommandType.SET for code, *_ in commands)
    required_ids = expected_ids if replaces_all else expected_ids - set(previous_ids)
    return required_ids <= stored_ids and not removed_ids & stored_ids


def _has_stored_properties(input_value: Any, stored_values: Json) -> bool:
    if not isinstance(input_value, dict):
        return True
    return all(is_same_value(value, stored_values.get(name)) for name, value in input_value.items())


async def _find_line_differences(
    ctx: CallContext, field: Field, parents: list[tuple[RecordChange, int, list[int]]]
) -> list[Json]:
    """Return the `not_stored` entries for the lines in `field`. `parents` holds (change, id, stored line ids)."""
    saved_lines: list[SavedRecord] = []
    missing_lines = []
    for record_change, parent_id, stored_line_ids in parents:
        lines = record_change.lines[field.name]
        saved_lines += [(line, line.ids[0]) for line in lines if line.ids]
        created_ids = _get_created_line_ids(record_change, field, stored_line_ids)
        for line, line_id in await _match_new_lines(ctx, [line for line in lines if not line.ids], created_ids):
            if line_id is None:
                missing_lines.append(_build_entry(field, parent_id, line.get_expected_values(), None))
            else:
                saved_lines.append((line, line_id))
    return missing_lines + await _find_differences(ctx, saved_lines)


def _get_created_line_ids(record_change: RecordChange, field: Field, stored_line_ids: list[int]) -> list[int]:
    previous_ids = {line_id for row in record_change.before for line_id in row.get(field.name, ())}
    linked_ids = set(apply_commands(record_change.after[field.name], []))
    return sorted(set(stored_line_ids) - previous_ids - linked_ids)


async def _match_new_lines(
    ctx: CallContext, new_lines: list[RecordChange], created_ids: list[int]
) -> list[tuple[RecordChange, int | None]]:
    """Return each of `new_lines` with its id in `created_ids`, or with None if no unmatched id remains.

    Odoo doesn't report which line it created from which values, and may create additional lines.
    """
    if len(new_lines) == len(created_ids):
        return list(zip(new_lines, created_ids, strict=True))
    input_lines = [line for line in new_lines if line.input_fields]
    unmatched_rows = await _read_rows(ctx, input_lines, created_ids) if input_lines and created_ids else {}
    matches = []
    for line in input_lines:
        line_id = await _find_best_matching_id(ctx, line, unmatched_rows)
        if line_id is not None:
            del unmatched_rows[line_id]
        matches.append((line, line_id))
    return matches


async def _find_best_matching_id(ctx: CallContext, line: RecordChange, rows: dict[int, Json]) -> int | None:
    """Return the id of the row that matches the most expected values of `line`, or None if `rows` is empty."""
    fields, expected_values = await load_all_fields(ctx, line.model), line.get_expected_values()
    scores = {}
    for row_id, row in rows.items():
        scores[row_id] = sum(
            [
                await _is_input_value_stored(ctx, fields[name], line, value, row)
                for name, value in expected_values.items()
            ]
        )
        if scores[row_id] == len(expected_values):
            break
    return max(scores, key=lambda row_id: scores[row_id], default=None)
