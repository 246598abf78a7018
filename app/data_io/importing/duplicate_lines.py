"""Makes the import of lines idempotent: a line without an id is not added if the record has an equal line."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from app import Json
from app.changes.record_input import Command, CommandType, RecordInput, apply_commands
from app.context.call_context import CallContext
from app.data_io.importing.entries import ImportEntry
from app.errors import AmbiguousError
from app.rows.by_id import find_rows
from app.schema.fields import X2MANY_TYPES, Field, get_relation_ids, load_model
from app.utils.concurrency import yield_to_event_loop

MAX_REPORTED_LINE_IDS = 20


async def drop_duplicate_lines(ctx: CallContext, record_inputs: list[RecordInput], *, add_lines: bool) -> None:
    """Remove each create command whose values equal those of a stored line of the same record.

    Unless `add_lines` is set, add an error to a remaining new line that could be an edit of an unmatched stored line.
    """
    for field, parents in _group_parents_by_field(record_inputs).items():
        stored_lines = await _fetch_stored_lines(ctx, field, parents)
        for parent in parents:
            unmatched_lines = _find_unreferenced_lines(parent, field, stored_lines)
            commands = await _drop_matching_commands(parent, field, unmatched_lines)
            if unmatched_lines.rows and not add_lines:
                _add_ambiguity_errors(_get_new_lines(commands), field, list(unmatched_lines.rows))


class _LineIndex:
    """The stored lines that no row of the file has matched yet, indexed by their field values on demand."""

    def __init__(self, rows: dict[int, Json]) -> None:
        self.rows = rows
        self._indexes: dict[Field, dict[Hashable, dict[int, Json]]] = {}

    def remove_matching_line(self, line: RecordInput) -> bool:
        """Remove the first stored line that has all values of `line`, and return whether a line matched."""
        if line.pending_values:
            return False
        candidate_sets = [self._get_index(line.fields[name])[_build_input_key(line, name)] for name in line.values]
        for line_id, row in min(candidate_sets or [self.rows], key=len).items():
            if row and not any(line.is_field_changed(name, row) for name in line.values):
                del self.rows[line_id]
                for field, index in self._indexes.items():
                    del index[_build_index_key(field, row[field.name])][line_id]
                return True
        return False

    def _get_index(self, field: Field) -> dict[Hashable, dict[int, Json]]:
        if field not in self._indexes:
            index = self._indexes[field] = defaultdict(dict)
            for line_id, row in self.rows.items():
                if row:
                    index[_build_index_key(field, row[field.name])][line_id] = row
        return self._indexes[field]


def _group_parents_by_field(record_inputs: list[RecordInput]) -> dict[Field, list[RecordInput]]:
    """Return the inputs of existing records, grouped by each field in which they create lines."""
    parents_by_field = defaultdict(list)
    for record_input in record_inputs:
        if not record_input.stored_rows:
            continue
        for field in {field for field, command in record_input.iter_commands() if command.type is CommandType.CREATE}:
            parents_by_field[field].append(record_input)
    return parents_by_field


async def _fetch_stored_lines(ctx: CallContext, field: Field, parents: list[RecordInput]) -> dict[int, Json]:
    """Read the stored lines of `parents`, with the fields that their new lines set."""
    line_ids: list[int] = []
    field_names: set[str] = set()
    for parent in parents:
        line_ids += parent.stored_rows[0][field.name]
        for line in _get_new_lines(parent.get_commands(field.name)):
            field_names.update(line.values)
    return await find_rows(ctx, await load_model(ctx, field.relation), line_ids, list(field_names))


def _find_unreferenced_lines(parent: RecordInput, field: Field, stored_lines: dict[int, Json]) -> _LineIndex:
    """Return the stored lines of `parent` whose ids are not in the file."""
    referenced_ids = {line.get("id") for line in parent.raw_values[field.name]}
    line_ids = sorted(parent.stored_rows[0][field.name])
    return _LineIndex({line_id: stored_lines.get(line_id, {}) for line_id in line_ids if line_id not in referenced_ids})


async def _drop_matching_commands(parent: RecordInput, field: Field, unmatched_lines: _LineIndex) -> list[Command]:
    """Remove the create commands that match one of `unmatched_lines` from `parent`, and return the other commands."""
    commands: list[Command] = parent.values.pop(field.name)
    remaining_commands = []
    for command in commands:
        await yield_to_event_loop()
        new_line = command.line if command.type is CommandType.CREATE else None
        if new_line is None or not unmatched_lines.remove_matching_line(new_line):
            remaining_commands.append(command)
    if remaining_commands:
        parent.values[field.name] = remaining_commands
    return remaining_commands


def _add_ambiguity_errors(new_lines: list[RecordInput], field: Field, unmatched_ids: list[int]) -> None:
    """Add an error to each new line that has no id column, since only a blank id cell marks a line as new."""
    error = AmbiguousError(
        f"This line may be new, or a change to one of the lines {unmatched_ids[:MAX_REPORTED_LINE_IDS]}. Add a column "
        f'{field.name}.id, and leave it blank for a new line. If all are new, give "add_lines": true.'
    )
    for line in new_lines:
        if isinstance(line.raw_values, ImportEntry) and "id" not in line.raw_values.headers:
            line.errors["id"] = error


def _get_new_lines(commands: list[Command]) -> list[RecordInput]:
    return [command.line for command in commands if command.type is CommandType.CREATE and command.line]


def _build_input_key(line: RecordInput, field_name: str) -> Hashable:
    field, value = line.fields[field_name], line.serialize_value(field_name)
    return _build_index_key(field, apply_commands(value, []) if field.type in X2MANY_TYPES else value)


def _build_index_key(field: Field, value: Any) -> Hashable:
    """Return a hashable key for `value`. Equal values have equal keys, but different values may collide."""
    if field.type in ("many2one", *X2MANY_TYPES):
        return frozenset(get_relation_ids(value, field))
    return bool(value) if isinstance(value, list | dict) else value or False
