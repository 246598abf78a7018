"""Build the preview of a dry run: the input values, the values that the form adds, and prices, taxes and totals."""

from itertools import groupby
from typing import Any

from app import Json
from app.changes.change import RecordChange
from app.changes.record_input import apply_commands
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, ForbiddenError
from app.model_rules import get_model_rules
from app.model_rules.conventions import TOTAL_FIELDS
from app.queries.reading import read_records
from app.rows.by_id import find_rows
from app.schema.fields import Field, Model, load_model
from app.values.conversion import convert_from_odoo


async def preview_values(ctx: CallContext, record_change: RecordChange, row: Json) -> Json:
    """Return the values that `record_change` would write to `row` (empty for a new record), in output format."""
    model = await load_model(ctx, record_change.model)
    values = _select_form_values(model, record_change, row) | record_change.after
    return {
        name: await _preview_field(ctx, record_change, row, model.fields[name], value)
        for name, value in values.items()
        if name in model.fields
    }


async def preview_updates(ctx: CallContext, record_changes: list[RecordChange]) -> list[Json]:
    """Return `id`, `name`, `before` and `after` for `record_changes`, which must each update one existing record."""
    previews: list[Json] = []
    for model_name, model_changes in groupby(record_changes, lambda record_change: record_change.model):
        previews += await _preview_model_updates(ctx, await load_model(ctx, model_name), list(model_changes))
    return previews


async def _preview_model_updates(ctx: CallContext, model: Model, record_changes: list[RecordChange]) -> list[Json]:
    ids = [record_change.ids[0] for record_change in record_changes]
    new_values = [await preview_values(ctx, record_change, record_change.before[0]) for record_change in record_changes]
    field_names = {name for values in new_values for name in values}
    rows = {row["id"]: row for row in await read_records(ctx, model, ids, ["display_name", *field_names])}
    return [_build_update_preview(rows[record_id], values) for record_id, values in zip(ids, new_values, strict=True)]


def _build_update_preview(row: Json, new_values: Json) -> Json:
    old_values = {name: row[name] for name in new_values}
    return {"id": row["id"], "name": row["display_name"], "before": old_values, "after": new_values}


def _select_form_values(model: Model, record_change: RecordChange, row: Json) -> Json:
    """Return the form's totals, prices and taxes, and for an existing record every value that the form changes."""

    def is_previewed(field: Field) -> bool:
        if field.name in TOTAL_FIELDS or get_model_rules(field.relation).affects_price:
            return True
        return field.name in record_change.automatic_values and (field.is_money or bool(row))

    fields = (model.fields[name] for name in model.filter_existing_fields(*record_change.form_values))
    return {
        field.name: record_change.form_values[field.name]
        for field in fields
        if field.stored and record_change.form_values[field.name] and is_previewed(field)
    }


async def _preview_field(ctx: CallContext, record_change: RecordChange, row: Json, field: Field, value: Any) -> Any:
    if field.type == "one2many" or (field.type == "many2many" and field.name in record_change.input_fields):
        return await _preview_lines(ctx, record_change, field.name, row)
    if field.type == "many2many":
        ids = apply_commands(value, []) if field.name in record_change.after else value
        return await _fetch_id_name_pairs(ctx, field, ids)
    if field.type == "many2one" and value:
        if display_name := record_change.display_names.get(field.name):
            return [value, display_name]
        return (await _fetch_id_name_pairs(ctx, field, [value]))[0]
    return convert_from_odoo(ctx, field, value)


async def _preview_lines(ctx: CallContext, record_change: RecordChange, field_name: str, row: Json) -> list[Any]:
    """Return the lines of the x2many `field_name`: ids for unchanged lines, and values for new or updated lines."""
    line_changes = record_change.lines.get(field_name, [])
    updated_lines = {
        line.ids[0]: {"id": line.ids[0], **await preview_values(ctx, line, line.before[0])}
        for line in line_changes
        if line.ids
    }
    line_ids = apply_commands(record_change.after[field_name], row.get(field_name) or [])
    new_lines = [await preview_values(ctx, line, {}) for line in line_changes if not line.ids]
    return [*(updated_lines.get(line_id, line_id) for line_id in line_ids), *new_lines]


async def _fetch_id_name_pairs(ctx: CallContext, relation_field: Field, ids: list[int]) -> list[Any]:
    """Return `[id, display name]` for each of `ids`. The name is None if the caller can't read the record."""

    async def fetch_rows() -> dict[int, Json]:
        try:
            return await find_rows(ctx, await load_model(ctx, relation_field.relation), ids, ["display_name"])
        except AccessDeniedError, ForbiddenError:
            return {}

    rows = await ctx.cache.get(("names", relation_field.relation, tuple(ids)), fetch_rows)
    return [[record_id, rows.get(record_id, {}).get("display_name")] for record_id in ids]
