"""Converts property values keyed by name or label, and preserves the stored values of omitted properties."""

from typing import Any, NamedTuple

from app import Json
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.errors import AmbiguousError, ServiceError, truncate_repr
from app.odoo.metadata import fetch_property_definitions
from app.schema.fields import Field, load_all_fields
from app.schema.properties import build_property_field, find_property_definitions, get_property_values
from app.values.conversion import convert_to_odoo, is_empty
from app.values.lookup import resolve_refs_or_raise
from app.values.references import RecordRef, parse_ref


class _PropertyUpdate(NamedTuple):
    """The converted input for one properties field of one record."""

    record_input: RecordInput
    field: Field
    values: Json  # By property name. A relational value is a `RecordRef` or a `list[RecordRef]`.


async def convert_properties(ctx: CallContext, inputs: list[RecordInput]) -> None:
    """Convert the `properties` of `inputs` into their `values`.

    Call this function after the onchanges, which may set the parent record that defines the properties.
    """
    definitions_by_field: dict[Field, dict[int, list[Json]]] = {}

    def get_definitions(record_input: RecordInput, field: Field) -> list[Json]:
        return definitions_by_field[field].get(get_definition_parent_id(record_input, field), [])

    updates: list[_PropertyUpdate] = []
    refs: list[RecordRef] = []
    for record_input in inputs:
        for name, raw_values in record_input.properties.items():
            field = record_input.fields[name]
            if field not in definitions_by_field:
                definitions_by_field[field] = await _fetch_definitions_by_parent(ctx, field)
            definitions = get_definitions(record_input, field)
            try:
                values = _convert_values(ctx, field, definitions, raw_values, refs)
                updates.append(_PropertyUpdate(record_input, field, values))
            except ServiceError as error:
                record_input.errors[name] = error
    await resolve_refs_or_raise(ctx, refs)
    for update in updates:
        _merge_with_stored_values(update, get_definitions(update.record_input, update.field))


def get_definition_parent_id(record_input: RecordInput, field: Field) -> int:
    """Return the id of the record that defines the properties in `field` after the write, or 0 if there is none."""
    form_values = {name: value for name, value in record_input.form_values.items() if name not in record_input.values}
    known_values = record_input.predict_rows()[0] | form_values
    return int(known_values.get(field.definition_record) or 0)


async def _fetch_definitions_by_parent(ctx: CallContext, field: Field) -> dict[int, list[Json]]:
    parent_model = (await load_all_fields(ctx, field.model))[field.definition_record].relation
    return await fetch_property_definitions(ctx.odoo, parent_model, field.definition_field)


def _convert_values(
    ctx: CallContext, field: Field, definitions: list[Json], raw_values: Json, refs: list[RecordRef]
) -> Json:
    """Return the converted `raw_values` by property name, and append their unresolved references to `refs`."""
    values = {}
    for key, raw_value in raw_values.items():
        definition, *other_matches = find_property_definitions(field, definitions, key)
        if other_matches:
            raise AmbiguousError(f"{field} has several properties labelled {truncate_repr(key)}. Use the name of one.")
        values[definition["name"]] = _convert_value(ctx, build_property_field(field, definition), raw_value, refs)
    return values


def _convert_value(ctx: CallContext, field: Field, value: Any, refs: list[RecordRef]) -> Any:
    if is_empty(value) or value == []:
        return False
    items = value if isinstance(value, list) else [value]
    if field.relation:
        new_refs = [parse_ref(field, item, {}) for item in (items if field.type == "many2many" else [value])]
        refs += new_refs
        return new_refs if field.type == "many2many" else new_refs[0]
    return (
        [convert_to_odoo(ctx, field, item) for item in items]
        if field.is_multivalued
        else convert_to_odoo(ctx, field, value)
    )


def _merge_with_stored_values(update: _PropertyUpdate, definitions: list[Json]) -> None:
    """Merge `update.values` with the stored properties, and set the result on the input if any property changed."""
    record_input, field_name = update.record_input, update.field.name
    stored_values = get_property_values(record_input.stored_rows[0][field_name]) if record_input.stored_rows else {}
    defined_names = (definition["name"] for definition in definitions)
    retained_values = {name: stored_values[name] for name in defined_names if name in stored_values}
    values = retained_values | {name: _replace_refs_with_ids(value) for name, value in update.values.items()}
    if values != retained_values:
        record_input.values[field_name] = values


def _replace_refs_with_ids(value: Any) -> Any:
    if isinstance(value, list):
        return [_replace_refs_with_ids(item) for item in value]
    return value.id if isinstance(value, RecordRef) else value
