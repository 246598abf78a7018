"""Orders entries topologically, so that a row can refer to a record that another row of the file creates."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import Any

from app.data_io.importing.entries import ImportEntry, PendingReference
from app.data_io.importing.table import ImportTable, RowError, RowErrorList
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.model_rules.conventions import NAME_FIELDS
from app.odoo.metadata import split_external_id
from app.schema.fields import Field, Model
from app.schema.paths import FieldPath
from app.values.names import normalize_name
from app.values.references import MAX_CANDIDATES, ExternalId

MAX_DEPENDENCY_DEPTH = 100

EntriesByKey = dict[str, list[ImportEntry]]


def group_by_dependency_level(model: Model, table: ImportTable, entries: list[ImportEntry]) -> list[list[ImportEntry]]:
    """Group `entries` into levels that refer only to earlier levels, and set their `pending_references`."""
    self_relations = {
        (column.line_path, column.field) for column in table.columns if column.field.relation == model.name
    }
    if not self_relations:
        return [entries]
    parent_fields = [field.name for line_path, field in self_relations if not line_path]
    new_entries = _index_new_entries(entries, parent_fields)
    for entry in entries:
        for line_path, field in self_relations:
            owners = _collect_lines(entry, line_path)
            references = (_defer_reference(entry, owner, field, new_entries, table.errors) for owner in owners)
            entry.pending_references += tuple(filter(None, references))
    return _sort_into_levels(entries, table.errors)


def resolve_pending_references(entry: ImportEntry, ids_by_row: dict[int, int]) -> None:
    """Set the deferred relation values of `entry`. `ids_by_row` must contain the id of each referenced row."""
    for owner, field, values in entry.pending_references:
        resolved_values = [ids_by_row[value.row] if isinstance(value, ImportEntry) else value for value in values]
        owner[field.name] = resolved_values if field.type == "many2many" else resolved_values[0]


def _index_new_entries(entries: list[ImportEntry], parent_fields: list[str]) -> EntriesByKey:
    new_entries = defaultdict(list)
    for entry in entries:
        if not entry.record_id:
            for key in _build_entry_keys(entry, parent_fields):
                new_entries[key].append(entry)
    return new_entries


def _build_entry_keys(entry: ImportEntry, parent_fields: list[str]) -> set[str]:
    """Return the lookup keys of the entry's external id, its names, and its display names such as "Parent / Name"."""
    names = [entry[field_name] for field_name in NAME_FIELDS if isinstance(entry.get(field_name), str)]
    parent_names = [entry[field_name] for field_name in parent_fields if type(entry.get(field_name)) is str]
    if names:
        names += [f"{parent}{separator}{names[0]}" for parent in parent_names for separator in (" / ", ", ")]
    if entry.external_id:
        names.append(ExternalId(entry.external_id))
    # An address may have the same name as its parent company, and must not match references to that company.
    return set(map(_build_lookup_key, names)) - set(map(_build_lookup_key, parent_names))


def _build_lookup_key(name: str) -> str:
    if isinstance(name, ExternalId):
        return "id " + ".".join(split_external_id(name))
    return "name " + normalize_name(name)


def _collect_lines(entry: ImportEntry, line_path: FieldPath) -> list[ImportEntry]:
    """Return the lines of `entry` at `line_path`, or `entry` itself for an empty path."""
    lines = [entry]
    for field in line_path:
        lines = [line for parent in lines for line in parent.lines.get(field.name, ())]
    return lines


def _defer_reference(
    entry: ImportEntry, owner: ImportEntry, field: Field, new_entries: EntriesByKey, errors: RowErrorList
) -> PendingReference | None:
    """Move the references to new entries from `owner[field.name]` to a `PendingReference`. Return None if none exist.

    A new entry takes precedence over a stored record with the same name.
    """

    def resolve_value(value: Any) -> Any:
        matches = new_entries.get(_build_lookup_key(value), []) if isinstance(value, str) else []
        matches = [match for match in matches[:MAX_CANDIDATES] if match is not entry or isinstance(value, ExternalId)]
        if len(matches) > 1:
            row_numbers = [match.row for match in matches]
            error = AmbiguousError(f"{truncate_repr(value)} may be any of the rows {row_numbers}. Use external ids.")
            errors.append(RowError(owner.row, owner.headers.get(field.name), error))
        return matches[0] if matches else value

    raw_value = owner.get(field.name)
    values = list(map(resolve_value, (raw_value or []) if field.type == "many2many" else [raw_value]))
    stored_references = [value for value in values if not isinstance(value, ImportEntry)]
    if len(stored_references) == len(values):
        return None
    del owner[field.name]
    if stored_references:  # References to stored records remain in `owner`, for validation before the first write.
        owner[field.name] = stored_references
    return PendingReference(owner, field, values)


def _sort_into_levels(entries: list[ImportEntry], errors: RowErrorList) -> list[list[ImportEntry]]:
    entries_by_row = {entry.row: entry for entry in entries}
    sorter = TopologicalSorter({entry.row: _get_dependency_rows(entry) for entry in entries})
    try:
        sorter.prepare()
    except CycleError as cycle_error:
        cycle_rows = sorted(set(cycle_error.args[1]))
        error = InvalidInputError(f"The rows {truncate_repr(cycle_rows)} refer to each other in a cycle.")
        errors.append(RowError(cycle_rows[0], None, error))
    levels: list[list[ImportEntry]] = []
    while ready_rows := sorted(sorter.get_ready()):
        levels.append([entries_by_row[row] for row in ready_rows])
        sorter.done(*ready_rows)
    if len(levels) > MAX_DEPENDENCY_DEPTH:
        error = InvalidInputError(f"References between rows may be at most {MAX_DEPENDENCY_DEPTH} levels deep.")
        errors.append(RowError(levels[MAX_DEPENDENCY_DEPTH][0].row, None, error))
    return levels


def _get_dependency_rows(entry: ImportEntry) -> list[int]:
    values = (value for reference in entry.pending_references for value in reference.values)
    return [value.row for value in values if isinstance(value, ImportEntry)]
