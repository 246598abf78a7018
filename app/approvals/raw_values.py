"""Selects the field values that the approval page displays for a record."""

from collections.abc import Collection
from dataclasses import replace
from operator import attrgetter
from typing import Any

from app import Json
from app.approvals.formatting import ATTACHMENT_MODEL, DisplayValue, RawValue, format_argument
from app.changes.change import RecordChange
from app.changes.record_input import CommandType, apply_commands
from app.model_rules import get_model_rules
from app.model_rules.conventions import TOTAL_FIELDS
from app.rows.snapshots import normalize_raw_value
from app.schema.fields import X2MANY_TYPES, Field
from app.schema.properties import build_property_field
from app.values.references import is_id


def collect_values(
    fields: dict[str, Field], record_change: RecordChange, row: Json | None
) -> list[RawValue | DisplayValue]:
    """Return the values of `record_change` to display, plus any affected `TOTAL_FIELDS`. `row` has the old values."""
    may_change_totals = record_change.lines or not record_change.ids
    form_values = record_change.form_values if may_change_totals else {}
    totals = {name: form_values[name] for name in TOTAL_FIELDS if name in form_values}
    values: list[RawValue | DisplayValue] = []
    deferred_values = dict(record_change.deferred_values)
    for name, value in (record_change.after | totals).items():
        field = fields.get(name)
        if field and (value or field.label not in deferred_values) and not _has_only_line_commands(field, value):
            values += _build_raw_values(field, None if name in totals else row, value)
    return [*values, *(DisplayValue(label=label, after=text) for label, text in record_change.deferred_values)]


def collect_form_values(fields: dict[str, Field], record_change: RecordChange, row: Json | None) -> list[RawValue]:
    """Return the `automatic_values` that the form saves: all of an existing record, and the prices of a new record."""
    values = []
    for name in sorted(record_change.automatic_values.keys() & fields.keys() - {*record_change.after, *TOTAL_FIELDS}):
        if fields[name].type != "one2many" and (row or _is_price(fields[name])):
            stored_row = row if name in (row or ()) else None
            values += _build_raw_values(fields[name], stored_row, record_change.automatic_values[name])
    return values if row else list(filter(attrgetter("after"), values))


def collect_attachment_target(fields: dict[str, Field], record_change: RecordChange) -> list[RawValue]:
    """Return the record that `record_change` attaches a file to, as a relation so that its name is displayed."""
    model, record_id = record_change.after.get("res_model"), record_change.after.get("res_id")
    if record_change.model != ATTACHMENT_MODEL or not model or not is_id(record_id):
        return []
    return [RawValue(replace(fields["res_id"], type="many2one", relation=model, label="Attached to"), None, record_id)]


def _is_price(field: Field) -> bool:
    return field.is_money or get_model_rules(field.relation).affects_price


def _has_only_line_commands(field: Field, value: Any) -> bool:
    """Return whether `value` only creates, updates or deletes lines, which are displayed as separate records."""
    return field.type == "one2many" and all(command[0] <= CommandType.DELETE for command in value)


def _build_raw_values(field: Field, row: Json | None, value: Any) -> list[RawValue]:
    """Return the change of `field` from `row` to `value`. A properties field has a `RawValue` per changed property."""
    before = normalize_raw_value(field, row.get(field.name, False)) if row else None
    if field.type in X2MANY_TYPES:
        return [RawValue(field, before, apply_commands(value, before or []))]
    if row and before and field.type == "properties" and isinstance(value, dict) and value.keys() <= before.keys():
        return _build_property_values(field, row[field.name], before, value)
    return [RawValue(field, before, value)]


def _build_property_values(field: Field, definitions: list[Json], before: Json, after: Json) -> list[RawValue]:
    values = []
    for definition in definitions:
        old_value, new_value = before[definition["name"]], after.get(definition["name"], False)
        if new_value != old_value:
            values.append(RawValue(build_property_field(field, definition), old_value, new_value))
    return values


def get_input_lines(field: Field, value: Any) -> list[Json]:
    """Return the line dicts in the unconverted `value` if `field` is an x2many and all items are dicts, else []."""
    items = value if isinstance(value, list) else [value]
    return items if field.type in X2MANY_TYPES and all(isinstance(item, dict) for item in items) else []


def convert_input_value(field: Field, value: Any) -> RawValue | DisplayValue:
    """Return a `RawValue` if `value` is ids or HTML, which need formatting, or else a verbatim `DisplayValue`."""
    items = value if isinstance(value, list) else [value]
    if field.relation and all(map(is_id, items)):
        return RawValue(field, None, items if field.type in X2MANY_TYPES else value)
    if field.type == "html" and isinstance(value, str):
        return RawValue(field, None, value)
    return format_argument(field.label, value)


def split_wizard_row(fields: list[Field], row: Json) -> tuple[list[RawValue | DisplayValue], list[Field]]:
    """Return the non-empty values of `row`, and separately its non-empty one2many fields."""
    values: list[RawValue | DisplayValue] = []
    line_fields = []
    for field in fields:
        if not row[field.name]:
            continue
        if field.type == "one2many":
            line_fields.append(field)
        else:
            values.append(RawValue(field, None, row[field.name]))
    return values, line_fields


def collect_cleared_values(fields: list[Field], row: Json, visible_names: Collection[str]) -> list[RawValue]:
    """Return the unchecked boxes and zero amounts in a wizard's `row`, which `split_wizard_row` omits."""
    empty_fields = (field for field in fields if field.name in visible_names and not row[field.name])
    return [
        RawValue(field, None, row[field.name]) for field in empty_fields if field.type == "boolean" or field.is_money
    ]
