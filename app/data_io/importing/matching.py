"""Matches the entries of a file to existing records and lines, by id, external id or key."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from app import Json
from app.changes.input_parser import convert_raw_values
from app.changes.record_input import RecordInput
from app.context.unit_of_work import WriteContext
from app.data_io.importing.entries import ImportEntry
from app.data_io.importing.table import RowError, RowErrorList
from app.errors import AmbiguousError, InvalidInputError, ServiceError
from app.odoo.metadata import find_external_id, split_external_id
from app.rows.by_id import find_rows
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model, get_relation_ids, load_model
from app.utils.concurrency import gather_limited, iter_chunks
from app.values.lookup import resolve_refs
from app.values.names import normalize_unicode

KEY_SEARCH_BATCH_SIZE = 2000

Key = tuple[Any, ...]  # The values of `RecordMatcher.keys`, in that order.


@dataclass
class RecordMatcher:
    """Matches the batches of one import, and detects rows that identify the same record."""

    ctx: WriteContext
    model: Model
    keys: list[str]
    defaults: Json
    clear_blanks: bool
    add_lines: bool
    errors: RowErrorList
    retained_value_count: int = 0  # The number of stored values that are retained because their cells are blank.
    _row_by_identity: dict[Hashable, int] = field(default_factory=dict)

    async def match_entries(self, entries: list[ImportEntry]) -> None:
        """Set `record_id` on the entries of existing records, and prepare all entries' values for planning."""
        self._extract_ids(entries)
        await self._match_external_ids(self.model.name, [entry for entry in entries if entry.external_id])
        if self.keys not in ([], ["id"]):
            await self._match_keys([entry for entry in entries if not entry.record_id])
        for entry in entries:
            self._register_identity(entry, entry.record_id or entry.external_id, "id")
        await self._prepare_values(self.model, entries)

    def _extract_ids(self, entries: list[ImportEntry]) -> None:
        """Move each entry's `id` value to its `external_id`, or to its `record_id` if `id` is the key."""
        for entry in entries:
            raw_id = entry.pop("id", None)
            if isinstance(raw_id, str):
                entry.external_id = ".".join(split_external_id(raw_id))
            elif self.keys == ["id"]:
                entry.record_id = raw_id

    async def _match_external_ids(self, model_name: str, entries: list[ImportEntry]) -> None:
        targets = await gather_limited(find_external_id(self.ctx.odoo, entry.external_id or "") for entry in entries)
        for entry, target in zip(entries, targets, strict=True):
            if not target:
                continue
            target_model, record_id = target
            if target_model == model_name:
                entry.record_id = record_id
            else:
                error = InvalidInputError(f"{entry.external_id} is the external id of a {target_model}.")
                self._add_error(entry, "id", error)

    async def _match_keys(self, entries: list[ImportEntry]) -> None:
        """Match `entries` to records by exact key, falling back to the Unicode-normalized key."""
        keyed_entries = await self._convert_keys(entries)
        ids_by_key = await self._search_ids_by_key([key for _, key in keyed_entries])
        for entry, key in keyed_entries:
            matching_ids = ids_by_key.get(key)
            if not matching_ids and (matching_ids := ids_by_key.get(_normalize_key(key))):
                # Normalize the entry too, so that the import doesn't overwrite the stored key with the file's variant.
                entry |= {name: normalize_unicode(entry[name]) for name in self.keys if type(entry.get(name)) is str}
            if not matching_ids:
                self._register_identity(entry, _normalize_key(key), self.keys[0])
            elif len(matching_ids) > 1:
                error = AmbiguousError(f"The key matches several records: {sorted(matching_ids)[:10]}.")
                self._add_error(entry, self.keys[0], error)
            else:
                [entry.record_id] = matching_ids

    async def _convert_keys(self, entries: list[ImportEntry]) -> list[tuple[ImportEntry, Key]]:
        """Return the entries with their converted keys. An invalid key is omitted, and is reported during planning."""
        key_inputs = await self._resolve_key_inputs(entries)
        keyed_entries = []
        for entry, key_input in zip(entries, key_inputs, strict=True):
            if entry.keys().isdisjoint(self.keys):
                error = InvalidInputError("The key is blank, so a rerun could not find this record.")
                self._add_error(entry, self.keys[0], error)
            elif not key_input.errors and not any(reference.error for reference in key_input.iter_references()):
                keyed_entries.append((entry, tuple(key_input.serialize_value(name) for name in self.keys)))
            else:  # The key may refer to a record that another row creates, so duplicates are detected by raw value.
                self._register_identity(entry, repr([entry.get(name) for name in self.keys]), self.keys[0])
        return keyed_entries

    async def _resolve_key_inputs(self, entries: list[ImportEntry]) -> list[RecordInput]:
        key_inputs = []
        for entry in entries:
            raw_values = {name: entry.get(name, self.defaults.get(name)) for name in self.keys}
            key_inputs.append(await convert_raw_values(self.ctx, RecordInput(self.model, [], raw_values)))
        await resolve_refs(
            self.ctx, [reference for key_input in key_inputs for reference in key_input.iter_references()]
        )
        return key_inputs

    async def _search_ids_by_key(self, keys: list[Key]) -> dict[Key, set[int]]:
        """Search for `keys` and their normalized forms, including archived records."""
        ids_by_key: dict[Key, set[int]] = defaultdict(set)
        reader = get_row_reader(self.ctx, self.model.name, active_test=False)
        for chunk in iter_chunks(keys, KEY_SEARCH_BATCH_SIZE):
            variants = [variant for key in chunk for variant in (key, _normalize_key(key))]
            domain = [[name, "in", list({key[index] for key in variants})] for index, name in enumerate(self.keys)]
            for row in await reader.search_read(domain, self.keys):
                ids_by_key[self._get_stored_key(row)].add(row["id"])
        return ids_by_key

    def _get_stored_key(self, row: Json) -> Key:
        """Return the key of a stored record, with each relation as its id."""
        values = []
        for name in self.keys:
            key_field, value = self.model.fields[name], row[name]
            values.append(get_relation_ids(value, key_field)[0] if key_field.relation and value else value)
        return tuple(values)

    def _register_identity(self, entry: ImportEntry, identity: Hashable, field_name: str) -> None:
        """Record that `entry` has `identity`, and add an error if an earlier row has the same identity."""
        if identity and identity in self._row_by_identity:
            error = InvalidInputError(f"Row {self._row_by_identity[identity]} is for the same record.")
            self._add_error(entry, field_name, error)
        self._row_by_identity.setdefault(identity, entry.row)

    async def _prepare_values(self, model: Model, entries: list[ImportEntry]) -> None:
        """Apply blank cells, and add each entry's matched lines to its values, recursively."""
        await self._apply_blank_cells(model, entries)
        for field_name in {name for entry in entries for name in entry.lines}:
            parents = [entry for entry in entries if field_name in entry.lines]
            lines = []
            for parent in parents:
                parent[field_name] = parent.lines[field_name]
                lines += parent.lines[field_name]
            line_model_name = model.fields[field_name].relation
            await self._match_lines(line_model_name, parents, field_name)
            await self._prepare_values(await load_model(self.ctx, line_model_name), lines)

    async def _apply_blank_cells(self, model: Model, entries: list[ImportEntry]) -> None:
        """Clear the blank fields of existing records if `clear_blanks` is set. New records get Odoo's defaults."""
        updates = [entry for entry in entries if entry.record_id and entry.blank_fields]
        if self.clear_blanks:
            for entry in updates:
                entry.update(dict.fromkeys(entry.blank_fields))
        elif updates:
            self.retained_value_count += await self._count_retained_values(model, updates)

    async def _count_retained_values(self, model: Model, updates: list[ImportEntry]) -> int:
        field_names = model.filter_existing_fields(*{name for entry in updates for name in entry.blank_fields})
        rows = await find_rows(self.ctx, model, [entry.record_id or 0 for entry in updates], field_names)
        return sum(
            bool(rows.get(entry.record_id or 0, {}).get(name)) for entry in updates for name in entry.blank_fields
        )

    async def _match_lines(self, line_model_name: str, parents: list[ImportEntry], field_name: str) -> None:
        external_id_lines = _extract_line_ids(parents, field_name)
        await self._match_external_ids(line_model_name, external_id_lines)
        for line in external_id_lines:
            if line.record_id:
                line["id"] = line.record_id
            else:  # A line with an unknown external id may already exist, so treat the line as having no id column.
                line.headers = {name: header for name, header in line.headers.items() if name != "id"}

    def _add_error(self, entry: ImportEntry, field_name: str, error: ServiceError) -> None:
        self.errors.append(RowError(entry.row, entry.headers.get(field_name), error))


def _extract_line_ids(parents: list[ImportEntry], field_name: str) -> list[ImportEntry]:
    """Set `record_id` or `external_id` on the lines in `field_name`, and return the lines that have an external id."""
    external_id_lines = []
    for parent in parents:
        for line in parent.lines[field_name]:
            raw_id = line.pop("id", None)
            if not parent.record_id:  # All lines of a new record are new, regardless of their ids.
                continue
            if isinstance(raw_id, str):
                line.external_id = raw_id
                external_id_lines.append(line)
            elif isinstance(raw_id, int):
                line.record_id = line["id"] = raw_id
    return external_id_lines


def _normalize_key(key: Key) -> Key:
    return tuple(normalize_unicode(value) if isinstance(value, str) else value for value in key)
