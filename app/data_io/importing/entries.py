"""Groups a table's rows into records with their nested lines."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from app import Json
from app.data_io.importing.cells import INVALID_CELL
from app.data_io.importing.headers import ImportColumn
from app.data_io.importing.table import ImportRow, ImportTable, RowError, RowErrorList
from app.errors import InvalidInputError
from app.schema.fields import Field
from app.schema.paths import FieldPath
from app.utils.concurrency import drain_list

LAYOUT_CACHE_SIZE = 256

Cells = dict[ImportColumn, Any]


class ImportEntry(Json):
    """The values of one record or line, as the write path accepts them, with their rows and headers in the file."""

    __slots__ = (
        "blank_fields",
        "external_id",
        "headers",
        "last_row",
        "lines",
        "pending_references",
        "record_id",
        "row",
    )

    def __init__(self, row: int) -> None:
        super().__init__()
        self.row = self.last_row = row
        # Entries with the same layout share one `headers` and one `blank_fields` object, to save memory.
        self.headers: Mapping[str, str] = {}
        self.blank_fields: frozenset[str] = frozenset()
        self.lines: dict[str, list[ImportEntry]] = {}
        self.record_id: int | None = None
        self.external_id: str | None = None
        self.pending_references: tuple[PendingReference, ...] = ()

    @property
    def rows(self) -> range:
        """The row numbers of the record, including its lines."""
        return range(self.row, self.last_row + 1)


class PendingReference(NamedTuple):
    """A relation value that refers to records which the same file creates."""

    owner: ImportEntry  # The record or line that has the value.
    field: Field
    values: list[Any]  # Each reference to a new record is replaced by that record's `ImportEntry`.


def build_entries(table: ImportTable, keys: list[str]) -> list[ImportEntry]:
    """Return one entry for each top-level record. `table.rows` is emptied to free memory."""
    builder = _EntryBuilder(table, has_keys=bool(keys))
    for row in drain_list(table.rows):
        builder.add_row(row)
    for entry in builder.entries:
        _pair_names_with_ids(entry, table.errors)
    return builder.entries


class _EntryBuilder:
    """Builds entries row by row. At each line path, a row either starts an entry or extends the open entry."""

    def __init__(self, table: ImportTable, *, has_keys: bool) -> None:
        self.entries: list[ImportEntry] = []
        self._errors = table.errors
        self._columns_by_path = _group_columns_by_path(table.columns)
        self._merges_repeated_parents = has_keys and len(self._columns_by_path) > 1
        # For each line path, the entry that later rows may extend, and its single-valued cells.
        self._open_entries: dict[FieldPath, tuple[ImportEntry, Cells]] = {}

    def add_row(self, row: ImportRow) -> None:
        """Add the cells of `row` to new or open entries."""
        for path, columns in self._columns_by_path.items():
            cells = {column: row.cells[column] for column in columns if column in row.cells}
            single_values = _filter_single_values(cells)
            if not self._is_entry_start(row, path, cells, single_values):
                self._extend_open_entry(path, cells, single_values)
            elif path and path[:-1] not in self._open_entries:
                self._errors.append(RowError(row.number, None, InvalidInputError("This line has no record above it.")))
                break
            else:
                _set_values(self._start_entry(row.number, path, single_values), cells)
        if self.entries:
            self.entries[-1].last_row = row.number

    def _is_entry_start(self, row: ImportRow, path: FieldPath, cells: Cells, single_values: Cells) -> bool:
        if row.record_depth is not None:
            return row.record_depth == len(path) and (bool(cells) or not path)
        if path not in self._open_entries:
            return bool(single_values) or any(cell is not None for cell in cells.values())
        if not path and self._merges_repeated_parents:  # A file may repeat the parent's cells beside each line.
            return bool(single_values) and single_values != self._open_entries[path][1]
        return bool(single_values)

    def _start_entry(self, row_number: int, path: FieldPath, single_values: Cells) -> ImportEntry:
        """Append a new entry to its parent, and close the open entries at and below `path`."""
        entry = ImportEntry(row_number)
        siblings = self._open_entries[path[:-1]][0].lines.setdefault(path[-1].name, []) if path else self.entries
        siblings.append(entry)
        self._open_entries = {
            open_path: open_entry
            for open_path, open_entry in self._open_entries.items()
            if open_path[: len(path)] != path
        }
        self._open_entries[path] = entry, single_values
        return entry

    def _extend_open_entry(self, path: FieldPath, cells: Cells, single_values: Cells) -> None:
        """Add a continuation row's many2many values to the open entry at `path`, if such an entry exists."""
        if path in self._open_entries:
            many2many_cells = {column: cell for column, cell in cells.items() if cell and column not in single_values}
            _set_values(self._open_entries[path][0], many2many_cells)


def _group_columns_by_path(columns: list[ImportColumn]) -> dict[FieldPath, list[ImportColumn]]:
    """Return the columns of each line path and of its ancestors, with parents before their lines."""
    columns_by_path: dict[FieldPath, list[ImportColumn]] = defaultdict(list)
    for column in columns:
        for depth in range(len(column.line_path)):
            columns_by_path.setdefault(column.line_path[:depth], [])
        columns_by_path[column.line_path].append(column)
    return {path: columns_by_path[path] for path in sorted(columns_by_path, key=len)}


def _filter_single_values(cells: Cells) -> Cells:
    """Return the non-blank cells of fields other than many2many. A many2many value may span several rows."""
    return {column: cell for column, cell in cells.items() if cell is not None and column.field.type != "many2many"}


def _set_values(entry: ImportEntry, cells: Cells) -> None:
    headers, blank_fields = dict(entry.headers), set(entry.blank_fields)
    for column, cell in cells.items():
        name = column.field.name
        key = f"{name}.id" if column.holds_ids else name
        if not column.holds_ids or name not in headers:
            headers[name] = column.header
        if cell is None:
            blank_fields.add(name)
        elif cell is INVALID_CELL:
            continue
        elif column.field.type == "many2many":
            entry[key] = entry.get(key, []) + cell
        else:
            entry[key] = cell
    blank_fields -= {key.removesuffix(".id") for key in entry} | {"id"}
    entry.headers, entry.blank_fields = _intern_layout(tuple(headers.items()), frozenset(blank_fields))


@lru_cache(LAYOUT_CACHE_SIZE)
def _intern_layout(
    headers: tuple[tuple[str, str], ...], blank_fields: frozenset[str]
) -> tuple[Mapping[str, str], frozenset[str]]:
    return dict(headers), blank_fields


def _pair_names_with_ids(entry: ImportEntry, errors: RowErrorList) -> None:
    """Merge the `field.id` and `field` values of `entry` into `[id, name]` pairs, so that the lookup verifies both."""
    for name in [key.removesuffix(".id") for key in entry if key.endswith(".id")]:
        ids, names = entry.pop(f"{name}.id"), entry.get(name)
        if not isinstance(ids, list):
            entry[name] = _build_reference(ids, names)
        elif names is None or len(names) == len(ids):
            entry[name] = list(map(_build_reference, ids, names or repeat(None), strict=False))
        else:
            error = InvalidInputError(f"There are {len(names)} names for {len(ids)} ids. Clear the names or the ids.")
            errors.append(RowError(entry.row, entry.headers[name], error))
    for lines in entry.lines.values():
        for line in lines:
            _pair_names_with_ids(line, errors)


def _build_reference(record_id: Any, name: Any) -> Any:
    return [record_id, name] if isinstance(record_id, int) and isinstance(name, str) else record_id
