"""Flattens the nested records of JSON and XML files into table rows."""

import asyncio
from typing import Any

from app import Json
from app.data_io.formats.base import check_row_count
from app.data_io.importing.headers import HeaderResolver
from app.data_io.importing.table import ImportRow, ImportTable, RowError
from app.errors import InvalidInputError
from app.schema.fields import X2MANY_TYPES
from app.schema.paths import format_path
from app.utils.concurrency import drain_list, yield_to_event_loop

RELATION_TYPES = (*X2MANY_TYPES, "many2one")


async def build_table_from_tree(records: list[Json], headers: HeaderResolver) -> ImportTable:
    """Convert `records` to an `ImportTable` with one row for each record and line. This empties `records`."""
    records = await _unwrap_records(records, headers)
    check_row_count(len(records))
    table = ImportTable([], [])
    for record_number, record in enumerate(drain_list(records), 1):
        try:
            table.rows += await _flatten_record(record, "", 0, record_number, headers)
        except InvalidInputError as error:
            table.errors.append(RowError(record_number, None, error))
    columns = (column for row in table.rows for column in row.cells)
    table.columns = list(await asyncio.to_thread(dict.fromkeys, columns))
    return table


async def _unwrap_records(records: list[Json], headers: HeaderResolver) -> list[Json]:
    """Return the list inside a wrapper object such as `{"records": [...]}`, or `records` if there is no wrapper."""
    if len(records) != 1:
        return records
    [wrapper] = records
    list_keys = [key for key, value in wrapper.items() if value and _is_object_list(value)]
    if len(list_keys) != 1 or await headers.is_known_header(list_keys[0]):
        return records
    headers.ignored += [key for key in wrapper if key != list_keys[0]]
    wrapped_records: list[Json] = wrapper[list_keys[0]]
    return wrapped_records


async def _flatten_record(
    record: Json, prefix: str, depth: int, record_number: int, headers: HeaderResolver
) -> list[ImportRow]:
    """Return the row of `record`, followed by the rows of its lines."""
    await yield_to_event_loop()
    if not record:
        return []
    record_row = ImportRow(record_number, {}, depth)
    rows = [record_row]
    for key, value in record.items():
        header = prefix + key
        path = await headers.resolve_path(header)
        field_type = path[-1].type if path else None
        objects = [value] if isinstance(value, dict) else value
        if field_type == "one2many" and _is_object_list(objects):
            for line in objects:
                rows += await _flatten_record(line, f"{header}.", depth + 1, record_number, headers)
        elif field_type in RELATION_TYPES and objects and _is_object_list(objects):
            await _set_related_ids(record_row, header, objects, headers, is_x2many=field_type in X2MANY_TYPES)
        else:
            await _set_cell(record_row, header, value, headers)
    return [*rows, *_split_flat_lines(record_row, depth)]


def _split_flat_lines(record_row: ImportRow, depth: int) -> list[ImportRow]:
    """Move the cells of dotted keys, such as `order_line.name`, from `record_row` to one new row for each line.

    The rows are returned with parents first. A line that has only blank cells is omitted, as in a CSV file.
    """
    line_rows: dict[str, ImportRow] = {}
    for column in [column for column in record_row.cells if len(column.line_path) > depth]:
        line_row = ImportRow(record_row.number, {}, len(column.line_path))
        line_rows.setdefault(format_path(column.line_path), line_row).cells[column] = record_row.cells.pop(column)
    sorted_rows = (line_rows[path] for path in sorted(line_rows))
    return [row for row in sorted_rows if any(cell not in (None, "") for cell in row.cells.values())]


async def _set_related_ids(
    row: ImportRow, header: str, related_records: list[Json], headers: HeaderResolver, *, is_x2many: bool
) -> None:
    """Set the `header` id cell from `related_records`. Keys other than `id` are reported as ignored or unknown."""
    if all(record.get("id") for record in related_records):
        ids = [record["id"] for record in related_records]
        await _set_cell(row, f"{header}.id", ids if is_x2many else ids[0], headers)
    for name in {name for record in related_records for name in record} - {"id"}:
        await headers.resolve_column(f"{header}.{name}")


async def _set_cell(row: ImportRow, header: str, value: Any, headers: HeaderResolver) -> None:
    if column := await headers.resolve_column(header):
        if any(other.target == column.target for other in row.cells):
            raise InvalidInputError(f"{column.target} is given twice.")
        row.cells[column] = value


def _is_object_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
