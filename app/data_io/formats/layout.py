"""Flattens nested records into table columns.

Each x2many line occupies one row, starting on the parent record's row. The parent's cells are blank in later rows.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from app import Json
from app.queries.reading import FieldProjection
from app.schema.fields import X2MANY_TYPES, Field
from app.values.dates import is_ambiguous_or_nonexistent

RecordsByRow = Sequence[Json | None]  # For each table row, the record that starts on it, or None.


class OutputColumn(NamedTuple):
    """An exported column: its header, its Odoo field type, and one cell for each table row."""

    header: str
    type: str
    cells: list[Any]


def build_columns(projection: FieldProjection, records: list[Json]) -> list[OutputColumn]:
    """Return the columns of `records`. Headers are labels if `projection.is_human_readable`, and field names if not."""
    records_by_row = _pad_records(projection, records) if projection.nested else records
    iter_columns = _iter_labelled_columns if projection.is_human_readable else _iter_technical_columns
    return list(iter_columns(projection, records_by_row, ""))


def format_local_time(timestamp: str, timezone: ZoneInfo) -> str | None:
    """Return the ISO `timestamp` without its UTC offset, or None if a DST transition makes the result ambiguous."""
    return (
        None if is_ambiguous_or_nonexistent(datetime.fromisoformat(timestamp).astimezone(timezone)) else timestamp[:19]
    )


def join_names(names: list[str]) -> str:
    """Join `names` with commas into one cell, using CSV quoting."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(names)
    return buffer.getvalue().removesuffix("\r\n")


def split_names(cell: str) -> list[str]:
    """Split a cell into its non-blank names. This is the inverse of `join_names`."""
    rows = csv.reader(io.StringIO(cell, newline=""), skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def _iter_technical_columns(projection: FieldProjection, records: RecordsByRow, prefix: str) -> Iterator[OutputColumn]:
    """Yield columns with field names as headers, and an id column for the record and for each relation."""
    if projection.has_record_ids:
        yield OutputColumn(f"{prefix}id", "integer", [record and record["id"] for record in records])
    for name, field in projection.fields.items():
        header = prefix + name
        cells = _get_cells(records, name)
        if nested_projection := projection.nested.get(name):
            related_records = _align_related_records(field, nested_projection, cells)
            yield from _iter_technical_columns(nested_projection, related_records, f"{header}.")
        elif field.type in ("many2one", *X2MANY_TYPES):
            yield _build_name_column(header, field, cells)
            yield _build_id_column(f"{header}.id", field, cells)
        elif name != "id" or not projection.has_record_ids:
            yield OutputColumn(header, field.type, cells)


def _iter_labelled_columns(projection: FieldProjection, records: RecordsByRow, prefix: str) -> Iterator[OutputColumn]:
    """Yield columns with labels as headers and as selection values, and no id columns."""
    for name, field in projection.fields.items():
        header = prefix + field.label
        cells = _get_cells(records, name)
        if nested_projection := projection.nested.get(name):
            related_records = _align_related_records(field, nested_projection, cells)
            yield from _iter_labelled_columns(nested_projection, related_records, f"{header}/")
        elif field.type in ("many2one", *X2MANY_TYPES):
            yield _build_name_column(header, field, cells)
        elif field.type == "selection":
            yield OutputColumn(header, "char", [cell and field.selection.get(cell, cell) for cell in cells])
        else:
            yield OutputColumn(header, field.type, cells)


def _get_cells(records: RecordsByRow, field_name: str) -> list[Any]:
    return [record and record.get(field_name) for record in records]


def _build_name_column(header: str, relation_field: Field, cells: list[Any]) -> OutputColumn:
    if relation_field.type == "many2one":
        return OutputColumn(header, "char", [pair and (pair[1] or None) for pair in cells])
    name_lists = [join_names([name or "" for _, name in pairs]) if pairs else None for pairs in cells]
    return OutputColumn(header, "char", name_lists)


def _build_id_column(header: str, relation_field: Field, cells: list[Any]) -> OutputColumn:
    if relation_field.type == "many2one":
        return OutputColumn(header, "integer", [pair and pair[0] for pair in cells])
    id_lists = [", ".join(str(pair[0]) for pair in pairs) if pairs else None for pairs in cells]
    return OutputColumn(header, "char", id_lists)


def _pad_records(projection: FieldProjection, records: list[Json]) -> list[Json | None]:
    """Return `records`, each followed by one None for every additional row that the record's lines occupy."""
    return [item for record in records for item in (record, *[None] * (_count_rows(projection, record) - 1))]


def _align_related_records(relation_field: Field, projection: FieldProjection, cells: list[Any]) -> RecordsByRow:
    """Return the related record that starts on each table row. An x2many's lines start on their parent's row."""
    if relation_field.type not in X2MANY_TYPES:
        return cells
    records_by_row: list[Json | None] = [None] * len(cells)
    for row_index, lines in enumerate(cells):
        padded_lines = _pad_records(projection, lines or [])
        records_by_row[row_index : row_index + len(padded_lines)] = padded_lines
    return records_by_row


def _count_rows(projection: FieldProjection, record: Json) -> int:
    """Return the number of table rows that `record` occupies, including nested lines."""
    row_counts = [1]
    for name, nested_projection in projection.nested.items():
        related = record.get(name) or []
        lines = related if isinstance(related, list) else [related]
        row_counts.append(sum(_count_rows(nested_projection, line) for line in lines))
    return max(row_counts)
