"""Chooses the field paths that the result of a create or a write reads back."""

from collections.abc import Iterable

from app.changes.change import RecordChange
from app.context.call_context import CallContext
from app.model_rules.conventions import LINE_PRICE_FIELDS
from app.schema.fields import Model, load_model
from app.schema.views import LARGE_VALUE_TYPES, load_status_fields

MAX_RESULT_LINES = 50
OMITTED_TYPES = (*LARGE_VALUE_TYPES, "text", "one2many")


def get_written_paths(model: Model, record_changes: list[RecordChange]) -> list[str]:
    """Return the input paths of `record_changes`, and the top-level fields that an onchange added."""
    paths = dict.fromkeys(path for record_change in record_changes for path in _get_changed_paths(record_change))
    # An onchange may add a field that the policy hides.
    return [path for path in paths or ["id"] if path not in model.denied_fields]


async def load_created_paths(ctx: CallContext, model: Model, record_changes: list[RecordChange]) -> list[str]:
    """Return the paths of the new records' status, their input values, and the prices and totals that Odoo computed."""
    paths = await load_status_fields(ctx, model)
    paths += _select_summary_field_names(model, record_changes, ("amount_untaxed", "amount_tax"))
    for name in model.filter_existing_fields(*_get_input_fields(record_changes)):
        lines = [line for record_change in record_changes for line in record_change.lines.get(name, ())]
        if 0 < len(lines) <= MAX_RESULT_LINES and model.fields[name].type == "one2many":
            paths += [f"{name}.{path}" for path in await _load_line_paths(ctx, lines)]
    return list(dict.fromkeys(paths))


def _get_changed_paths(record_change: RecordChange) -> list[str]:
    line_paths = []
    for name in record_change.input_fields:
        for line in record_change.lines.get(name, ()):
            line_paths += [
                f"{name}.{path}" for path in _get_changed_paths(line) if path.partition(".")[0] in line.input_fields
            ]
    expanded_fields = {path.partition(".")[0] for path in line_paths}
    names = [name for name in (*record_change.input_fields, *record_change.after) if name not in expanded_fields]
    return list(dict.fromkeys(names + line_paths))


async def _load_line_paths(ctx: CallContext, lines: list[RecordChange]) -> list[str]:
    price_fields = [name for name in LINE_PRICE_FIELDS if any(line.form_values.get(name) for line in lines)]
    return _select_summary_field_names(await load_model(ctx, lines[0].model), lines, price_fields) or ["display_name"]


def _select_summary_field_names(
    model: Model, record_changes: list[RecordChange], amount_fields: Iterable[str]
) -> list[str]:
    input_fields = model.filter_existing_fields(*_get_input_fields(record_changes))
    short_fields = [name for name in input_fields if model.fields[name].type not in OMITTED_TYPES]
    return short_fields + [name for name in model.filter_existing_fields(*amount_fields) if model.fields[name].stored]


def _get_input_fields(record_changes: list[RecordChange]) -> list[str]:
    return list(dict.fromkeys(name for record_change in record_changes for name in record_change.input_fields))
