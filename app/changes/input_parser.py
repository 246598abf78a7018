"""Converts the caller's raw values, with their nested lines, into a `RecordInput`."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any, Literal

from app import Json
from app.changes.record_input import Command, CommandType, RecordInput
from app.context.call_context import CallContext, InputSource
from app.errors import ForbiddenError, InvalidInputError, ServiceError, truncate_repr
from app.schema.fields import X2MANY_TYPES, Field, Model, load_model
from app.schema.paths import resolve_field
from app.utils.concurrency import yield_to_event_loop
from app.values import conversion
from app.values.composites import (
    has_definition_change,
    is_composite_field,
    parse_composite_value,
    parse_property_values,
)
from app.values.references import RecordRef, is_id, parse_ref

MAX_LINE_DEPTH = 5
MANY2MANY_OPERATIONS = {"add": CommandType.LINK, "remove": CommandType.UNLINK}


async def build_record_input(
    ctx: CallContext, model: Model, ids: list[int], raw_values: Any, parents: tuple[RecordInput, ...] = ()
) -> RecordInput:
    """Return the converted input for `raw_values`. `parents` are a line's ancestors, nearest first."""
    if not isinstance(raw_values, dict):
        raise InvalidInputError(f"The values of a {model.name} must be an object, not {truncate_repr(raw_values)}.")
    if len(parents) > MAX_LINE_DEPTH:
        raise InvalidInputError(f"Lines may be nested at most {MAX_LINE_DEPTH} levels deep.")
    return await convert_raw_values(ctx, RecordInput(model, ids, raw_values), parents)


async def convert_raw_values(
    ctx: CallContext, record_input: RecordInput, parents: tuple[RecordInput, ...] = ()
) -> RecordInput:
    """Fill the `values` of `record_input` from its `raw_values`, and return `record_input`.

    Conversion errors are collected in `record_input.errors`, so that an import can report every invalid value.
    """
    await yield_to_event_loop()
    ancestors = (record_input, *parents)
    sibling_values = ChainMap(record_input.values, *(ancestor.defaults for ancestor in ancestors))
    for name, value in record_input.raw_values.items():
        if name == "id" and (not value or [value] == record_input.ids):  # `id` only identifies the record.
            continue
        try:
            field = record_input.model.fields.get(name) or await _resolve_unknown_field(ctx, record_input.model, name)
            record_input.fields[field.name] = field
            if field.type in X2MANY_TYPES:
                parser = _CommandParser(ctx, field, ancestors, sibling_values)
                record_input.values[name] = await parser.parse_commands(value)
            elif field.type == "many2one":
                record_input.values[name] = _parse_many2one(field, value, sibling_values)
            else:
                _convert_non_relational_value(ctx, record_input, field, name, value)
        except ForbiddenError:
            raise
        except ServiceError as error:
            record_input.errors[name] = error
    _set_default_company(ctx, record_input, is_line=bool(parents))
    return record_input


def _parse_many2one(field: Field, value: Any, sibling_values: ChainMap[str, Any]) -> RecordRef | Literal[False]:
    return False if value in (None, "", 0) else parse_ref(field, value, sibling_values)


def _convert_non_relational_value(
    ctx: CallContext, record_input: RecordInput, field: Field, key: str, value: Any
) -> None:
    """Store `value` in `record_input`. `key` is the name of `field`, or the path of one of its properties."""
    is_odoo_format = ctx.input_source is InputSource.ODOO_API and key == field.name
    if field.type == "properties" and not is_odoo_format and not has_definition_change(value):
        record_input.properties.setdefault(field.name, {}).update(parse_property_values(field, key, value))
    elif is_composite_field(field) and value and not is_odoo_format:
        record_input.values[key] = parse_composite_value(field, value)
    else:
        record_input.values[key] = conversion.convert_to_odoo(ctx, field, value)


def _set_default_company(ctx: CallContext, record_input: RecordInput, *, is_line: bool) -> None:
    if "company_id" in record_input.values:
        record_input.defaults["company_id"] = record_input.values["company_id"]
    elif not record_input.ids and not is_line:
        record_input.defaults["company_id"] = ctx.company_ids[0]


async def _resolve_unknown_field(ctx: CallContext, model: Model, name: str) -> Field:
    """Return the field for a `name` that is not in `model.fields`, such as a property's path, or raise."""
    first_field = model.fields.get(name.partition(".")[0])
    if first_field and first_field.type == "properties":
        return first_field
    if "." in name:
        raise InvalidInputError(
            f"Can't write the path {truncate_repr(name)}. Write the related record itself, or its lines."
        )
    return await resolve_field(ctx, model, name)


@dataclass
class _CommandParser:
    """Parses the value of one x2many field into commands."""

    ctx: CallContext
    field: Field
    ancestors: tuple[RecordInput, ...]  # The input that contains `field`, then its ancestors, nearest first.
    sibling_values: ChainMap[str, Any]

    async def parse_commands(self, value: Any) -> list[Command]:
        """Return the commands for `value`. Plain ids and names, or an empty value, become one implicit SET."""
        if value == [] and self.ctx.input_source is InputSource.ODOO_API:
            return []
        items = _split_items(value)
        commands: list[Command] = []
        plain_items = []
        for item in items:
            item_commands = await (self._parse_object(item) if isinstance(item, dict) else self._parse_triple(item))
            if item_commands is None:
                plain_items.append(item)
            else:
                commands += item_commands
        if plain_items or not items:
            commands.insert(0, Command(CommandType.SET, self._parse_refs(plain_items), is_explicit=False))
        return commands

    async def _parse_triple(self, item: Any) -> list[Command] | None:
        """Return the command for an `item` in Odoo's command format, or None for any other `item`."""
        match item:
            case [0, _, raw_values]:
                return [await self._parse_line([], raw_values)]
            case [1, line_id, dict() as raw_values] if is_id(line_id):
                return [await self._parse_line([line_id], raw_values)]
            case [2 | 3 | 4 as code, int() as line_id, *padding] if not any(padding):
                return [Command(CommandType(code), self._parse_refs([line_id]))]
            case [5, *padding] if not any(padding):
                return [Command(CommandType.CLEAR)]
            case [6, _, list() as records]:
                return [Command(CommandType.SET, self._parse_refs(records))]
        return None

    async def _parse_object(self, item: Json) -> list[Command]:
        """Return the commands for `{"add": ..., "remove": ...}`, for an existing line, or for a new line."""
        is_many2many = self.field.type == "many2many"
        if is_many2many and item and item.keys() <= MANY2MANY_OPERATIONS.keys():
            return self._parse_operations(item)
        if not is_id(item.get("id")):
            return [await self._parse_line([], item)]
        line_ids, has_values = [item["id"]], len(item) > 1
        commands = []
        if is_many2many or not has_values:
            commands.append(Command(CommandType.LINK, self._parse_refs(line_ids)))
        if has_values:
            commands.append(await self._parse_line(line_ids, item))
        return commands

    def _parse_operations(self, operations: Json) -> list[Command]:
        commands = []
        for operation, records in operations.items():
            refs = self._parse_refs(records if isinstance(records, list) else [records])
            commands += [Command(MANY2MANY_OPERATIONS[operation], (ref,)) for ref in refs]
        return commands

    async def _parse_line(self, ids: list[int], raw_values: Any) -> Command:
        model = await load_model(self.ctx, self.field.relation)
        line = await build_record_input(self.ctx, model, ids, raw_values, self.ancestors)
        line.parent_ids[self.field.inverse] = self.ancestors[0].ids
        return Command(CommandType.UPDATE if ids else CommandType.CREATE, line=line)

    def _parse_refs(self, items: list[Any]) -> tuple[RecordRef, ...]:
        return tuple(parse_ref(self.field, item, self.sibling_values) for item in items)


def _split_items(value: Any) -> list[Any]:
    """Return an x2many value as a list of items. A single item or command may be sent without the outer list."""
    if conversion.is_empty(value):
        return []
    return value if isinstance(value, list) and not _is_single_command(value) else [value]


def _is_single_command(items: list[Any]) -> bool:
    """Return whether `items` is a single x2many command. A list of only ids and names, such as [4, 3], is not."""
    has_command_code = len(items) in (2, 3) and type(items[0]) is int and 0 <= items[0] <= CommandType.SET
    return has_command_code and (not all(items[:2]) or (len(items) == 3 and not _is_id_or_name(items[2])))


def _is_id_or_name(item: Any) -> bool:
    return is_id(item) or isinstance(item, str)
