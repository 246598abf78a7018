"""The converted input for a record to create or write, with a nested input for each of its lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from app import Json
from app.changes.change import FieldRestriction, RecordChange
from app.errors import ServiceError
from app.schema.fields import X2MANY_TYPES, Field, Model, get_relation_ids
from app.values.composites import (
    CompositeValue,
)
from app.values.references import RecordRef


class CommandType(IntEnum):
    """The codes of Odoo's x2many commands."""

    CREATE = 0
    UPDATE = 1
    DELETE = 2
    UNLINK = 3
    LINK = 4
    CLEAR = 5
    SET = 6


class Command(NamedTuple):
    """One x2many command. CREATE and UPDATE have a `line`, and the other types have `refs`."""

    type: CommandType
    refs: tuple[RecordRef, ...] = ()
    line: RecordInput | None = None
    is_explicit: bool = True  # False for the SET that a plain list of records implies.

    @property
    def ids(self) -> list[int]:
        """The ids of the existing records that the command refers to."""
        return self.line.ids if self.line else [ref.resolved_id for ref in self.refs]

    def to_odoo(self) -> list[Any]:
        """Return the command in Odoo's format: [command type, id, values or ids]."""
        if self.line:
            return [self.type, next(iter(self.ids), 0), self.line.serialize_all_values()]
        return [self.type, 0, self.ids] if self.type is CommandType.SET else [self.type, next(iter(self.ids), 0), 0]


@dataclass(eq=False)
class RecordInput:
    """The values for one new record, or for the existing records in `ids`. Each planning stage mutates this object."""

    model: Model
    ids: list[int]  # Empty for a new record.
    raw_values: Json  # The caller's unconverted input values.
    fields: dict[str, Field] = field(default_factory=dict)
    values: Json = field(default_factory=dict)  # A many2one is a `RecordRef`, and an x2many a list of `Command`.
    defaults: Json = field(default_factory=dict)  # Values that are known but not sent, such as the company.
    parent_ids: dict[str, list[int]] = field(default_factory=dict)  # For a line, its parent's ids by inverse field.
    stored_rows: list[Json] = field(default_factory=list)
    errors: dict[str, ServiceError] = field(default_factory=dict)  # By field name.
    side_effects: list[RecordChange] = field(default_factory=list)
    restrictions: list[FieldRestriction] = field(default_factory=list)
    external_id: str | None = None
    unchanged_values: Json = field(default_factory=dict)  # Serialized input values that equal the stored values.
    pending_values: Json = field(default_factory=dict)  # Values with an ambiguous name, which the form may resolve.
    properties: dict[str, Json] = field(default_factory=dict)  # By field name, then by property name or label.
    # The form engine sets the remaining attributes.
    editable_fields: set[str] = field(default_factory=set)  # Read-only fields that the form view makes editable.
    added_fields: set[str] = field(default_factory=set)  # The keys of `values` that an onchange added.
    automatic_values: Json = field(default_factory=dict)  # Serialized defaults and computed values that the form saves.
    form_values: Json = field(default_factory=dict)  # All values that the form displays.

    @property
    def has_changes(self) -> bool:
        """Whether the input has values to write or `errors`. Errors count so that an invalid line is not dropped."""
        return bool(self.values or self.errors or self.pending_values or self.properties)

    @cached_property
    def current_ids(self) -> dict[str, set[int]]:
        """The stored ids of each x2many field, cached until the next call to `set_stored_rows`."""
        return {
            name: {line_id for row in self.stored_rows for line_id in row.get(name, ())}
            for name, field in self.fields.items()
            if field.type in X2MANY_TYPES
        }

    def set_stored_rows(self, rows: list[Json]) -> None:
        """Replace `stored_rows`, and invalidate `current_ids`."""
        self.stored_rows = rows
        vars(self).pop("current_ids", None)

    def predict_rows(self) -> list[Json]:
        """Return the known raw values of each record after the write, with each many2one as an id."""
        known_values = {name: _unwrap_id(value) for name, value in self.defaults.items()}
        known_values |= {name: ids[0] for name, ids in self.parent_ids.items() if ids}
        rows = []
        for stored_row in self.stored_rows or [{}]:
            row = known_values | {name: _unwrap_id(value) for name, value in stored_row.items()}
            for name, value in self.serialize_values().items():
                is_x2many = self.fields[name].type in X2MANY_TYPES
                row[name] = apply_commands(value, row.get(name) or []) if is_x2many else value
            rows.append(row)
        return rows

    def get_commands(self, name: str) -> list[Command]:
        """Return the commands of the x2many field `name`, or an empty list if it has no value."""
        commands: list[Command] = self.values.get(name, [])
        return commands

    def iter_commands(self) -> Iterator[tuple[Field, Command]]:
        """Yield each x2many command with its field."""
        for name, value in self.values.items():
            if self.fields[name].type in X2MANY_TYPES:
                yield from ((self.fields[name], command) for command in value)

    def get_moved_ids(self, field: Field, command: Command) -> list[int]:
        """Return the ids of the one2many lines that `command` moves from another parent."""
        if field.type == "one2many" and command.type in (CommandType.LINK, CommandType.SET):
            return sorted(set(command.ids) - self.current_ids[field.name])
        return []

    def get_removed_ids(self, field: Field, command: Command) -> list[int]:
        """Return the ids that `command` may delete. Odoo usually deletes a one2many line that loses its parent."""
        if command.type is CommandType.DELETE or (field.type == "one2many" and command.type is CommandType.UNLINK):
            return command.ids
        if field.type == "one2many" and command.type in (CommandType.SET, CommandType.CLEAR):
            return sorted(self.current_ids[field.name] - set(command.ids))
        return []

    def iter_tree(self) -> Iterator[RecordInput]:
        """Yield this input, then the inputs of its lines, depth first."""
        yield self
        for _, command in self.iter_commands():
            if command.line:
                yield from command.line.iter_tree()

    def iter_references(self) -> Iterator[RecordRef]:
        """Yield the references in `values`, without recursing into nested lines."""
        yield from (value for value in self.values.values() if isinstance(value, RecordRef))
        yield from (ref for value in self.values.values() if isinstance(value, CompositeValue) for ref in value.refs)
        yield from (ref for _, command in self.iter_commands() for ref in command.refs)

    def get_pending_references(self, *names: str) -> list[RecordRef]:
        """Return the references in `pending_values` for the fields `names`, or for all fields if `names` is empty."""
        refs = []
        for name in names or self.pending_values:
            value: RecordRef | list[Command] = self.pending_values[name]
            refs += [value] if isinstance(value, RecordRef) else [ref for command in value for ref in command.refs]
        return refs

    def promote_resolved_values(self) -> bool:
        """Move each fully resolved pending value to `values`, and return whether any value was moved."""
        names = [name for name in self.pending_values if all(ref.id for ref in self.get_pending_references(name))]
        self.values |= {name: self.pending_values.pop(name) for name in names}
        return bool(names)

    def add_value(self, field: Field, value: Any) -> None:
        """Add a value in Odoo's format that the caller did not send, such as the result of an onchange."""
        if field.type == "many2many":
            refs = tuple(RecordRef(field, record_id) for record_id in apply_commands(value, []))
            value = [Command(CommandType.SET, refs)]
        elif field.type == "many2one" and value:
            value = RecordRef(field, value)
        self.fields[field.name], self.values[field.name] = field, value
        self.added_fields.add(field.name)

    def copy_for_row(self, row: Json | None = None) -> RecordInput:
        """Return a copy that shares no containers or lines with this input. With `row`, it targets only that record."""
        uncopied_attributes = ("model", "raw_values", "current_ids")
        attributes = {name: copy(value) for name, value in vars(self).items() if name not in uncopied_attributes}
        duplicate = replace(self, **attributes)
        if row:
            duplicate.ids, duplicate.stored_rows = [row["id"]], [row]
        for name in self.values:
            if self.fields[name].type in X2MANY_TYPES:
                duplicate.values[name] = [
                    command._replace(line=command.line and command.line.copy_for_row())
                    for command in self.get_commands(name)
                ]
        return duplicate

    def serialize_all_values(self) -> Json:
        """Return `automatic_values` and `values` in Odoo's format."""
        return self.automatic_values | self.serialize_values()

    def serialize_values(self) -> Json:
        """Return `values` in Odoo's format."""
        return {name: self.serialize_value(name) for name in self.values}

    def serialize_value(self, name: str) -> Any:
        """Return the value of the field `name` in Odoo's format."""
        if self.fields[name].type in X2MANY_TYPES:
            return [command.to_odoo() for command in self.get_commands(name)]
        value = self.values[name]
        if isinstance(value, RecordRef):
            return value.id
        return value.render_value() if isinstance(value, CompositeValue) else value

    def is_field_changed(self, name: str, row: Json) -> bool:
        """Return whether the value of the field `name` differs from its value in the raw `row`."""
        field, stored_value = self.fields[name], row.get(name, False)
        if field.type not in X2MANY_TYPES:
            return is_value_changed(field, self.serialize_value(name), stored_value)
        if any(command.line and (command.line.has_changes or not command.ids) for command in self.get_commands(name)):
            return True
        stored_ids = stored_value or []
        return set(apply_commands(self.serialize_value(name), stored_ids)) != set(stored_ids)


def is_value_changed(field: Field, value: Any, stored_value: Any) -> bool:
    """Return whether the raw `value` differs from `stored_value`. `field` must not be an x2many."""
    if field.type == "many2one":
        stored_value = next(iter(get_relation_ids(stored_value, field)), False)
    return field.type == "binary" or bool((value or False) != (stored_value or False))


def apply_commands(commands: list[list[Any]], current_ids: list[int]) -> list[int]:
    """Return the ids that result from applying the raw x2many `commands` to `current_ids`, excluding new lines."""
    ids = dict.fromkeys(current_ids)
    for command_type, record_id, new_ids in commands:
        if command_type in (CommandType.SET, CommandType.CLEAR):
            ids = dict.fromkeys(new_ids or ())
        elif command_type in (CommandType.DELETE, CommandType.UNLINK):
            ids.pop(record_id, None)
        elif command_type == CommandType.LINK:
            ids[record_id] = None
    return list(ids)


def flatten_inputs(inputs: Iterable[RecordInput]) -> list[RecordInput]:
    """Return `inputs` and all of their nested lines, each parent before its lines."""
    return [node for record_input in inputs for node in record_input.iter_tree()]


def has_errors(inputs: Iterable[RecordInput]) -> bool:
    """Return whether any of `inputs` or of their nested lines has an error."""
    return any(node.errors for record_input in inputs for node in record_input.iter_tree())


def collect_ids(inputs: Iterable[RecordInput]) -> list[int]:
    """Return the concatenated `ids` of `inputs`."""
    return [record_id for record_input in inputs for record_id in record_input.ids]


def collect_written_fields(inputs: Iterable[RecordInput]) -> set[Field]:
    """Return the fields that have a value in any of `inputs`."""
    return {record_input.fields[name] for record_input in inputs for name in record_input.values}


def group_by_model(inputs: list[RecordInput]) -> dict[Model, list[RecordInput]]:
    """Return `inputs` and all of their nested lines, by model."""
    groups = defaultdict(list)
    for record_input in flatten_inputs(inputs):
        groups[record_input.model].append(record_input)
    return groups


def _unwrap_id(value: Any) -> Any:
    """Return the id of a reference or of an (id, name) pair, and any other value unchanged."""
    match value:
        case RecordRef():
            return value.id
        case [int() as record_id, str() | False]:
            return record_id
    return value
