"""Parses each cell according to its field's type, into the value formats that the write path accepts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from app.data_io.formats.base import CellError
from app.data_io.formats.excel import TRUNCATION_MARKER
from app.data_io.formats.layout import split_names
from app.data_io.importing import dates, numbers
from app.data_io.importing.headers import ImportColumn
from app.data_io.importing.table import ImportRow, ImportTable, RowError, RowErrorList, is_blank
from app.errors import InvalidInputError, ServiceError, truncate_repr
from app.schema.fields import DATE_TYPES, NUMERIC_TYPES
from app.values.references import ID_PATTERN, ExternalId

CellParser = Callable[[Any], Any]

INVALID_CELL = object()  # Replaces a cell whose error is in `Table.errors`.


@dataclass(frozen=True)
class ParseOptions:
    """How numbers, dates and text are parsed. A `decimal` or `date_order` of None is detected for each column."""

    decimal: str | None
    date_order: str | None
    lang: str
    is_exact: bool  # The file is machine-generated, so whitespace and line endings are preserved.


def parse_cells(table: ImportTable, options: ParseOptions) -> None:
    """Parse the cells of `table` in place. A blank cell becomes None, and an invalid cell `INVALID_CELL`."""
    for column in table.columns:
        rows = [row for row in table.rows if column in row.cells]
        _parse_column(column, rows, options, table.errors)
        table.value_counts[column] = sum(bool(row.cells[column]) for row in rows)


def _parse_column(column: ImportColumn, rows: list[ImportRow], options: ParseOptions, errors: RowErrorList) -> None:
    parse_cell = _select_parser(column, rows, options)
    preserves_whitespace = options.is_exact and column.field.type in ("char", "text")
    is_false_empty = column.field.type != "boolean"  # Odoo represents an empty value as False.
    for row in rows:
        cell = row.cells[column]
        is_empty = cell in (None, "") if preserves_whitespace else is_blank(cell)
        try:
            if isinstance(cell, CellError):
                raise InvalidInputError(cell.message)
            row.cells[column] = None if is_empty or (cell is False and is_false_empty) else parse_cell(cell)
        except ServiceError as error:
            row.cells[column] = INVALID_CELL
            errors.append(RowError(row.number, column.header, error))


def _select_parser(column: ImportColumn, rows: list[ImportRow], options: ParseOptions) -> CellParser:
    field = column.field
    if field.type == "many2many":
        parse_item = _parse_id if column.holds_ids else _parse_name
        return lambda cell: [parse_item(item) for item in _parse_list(cell)]
    if column.holds_ids or field.name == "id":
        return _parse_id
    if field.is_multivalued:
        return _parse_list
    if field.type == "many2one":
        return _parse_name
    return _select_scalar_parser(column, rows, options)


def _select_scalar_parser(column: ImportColumn, rows: list[ImportRow], options: ParseOptions) -> CellParser:
    field_type = column.field.type
    if field_type in NUMERIC_TYPES:
        decimal_marks = options.decimal or numbers.detect_decimal_marks(_collect_texts(column, rows))
        return lambda cell: numbers.parse_number(cell, decimal_marks) if isinstance(cell, str) else cell
    if field_type in DATE_TYPES:
        date_orders = (
            (options.date_order,)
            if options.date_order
            else dates.detect_date_orders(_collect_texts(column, rows), options.lang)
        )
        return lambda cell: _parse_date(cell, date_orders, options)
    if field_type in ("json", "properties"):
        return _parse_json
    if field_type == "boolean":
        return lambda cell: cell
    return _parse_text if options.is_exact else lambda cell: _normalize_whitespace(_parse_text(cell), field_type)


def _collect_texts(column: ImportColumn, rows: list[ImportRow]) -> set[str]:
    return {cell for row in rows if isinstance(cell := row.cells[column], str)}


def _parse_text(cell: Any) -> Any:
    """Return `cell` as text if a spreadsheet application converted the text to an integer, a date or a time."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, date | time):
        return str(cell)
    if isinstance(cell, str) and cell.endswith(TRUNCATION_MARKER):
        raise InvalidInputError("This cell was truncated for Excel, and would overwrite the full text. Clear it.")
    return cell


def _normalize_whitespace(cell: Any, field_type: str) -> Any:
    """Convert CRLF to LF, and trim single-line text as Odoo's forms do."""
    if not isinstance(cell, str):
        return cell
    return cell.replace("\r\n", "\n") if field_type in ("text", "html") else cell.replace("\r\n", "\n").strip()


def _parse_name(cell: Any) -> Any:
    """Convert a float `cell` to text, since the number may be either a record's code or a record id."""
    return _parse_text(cell) if isinstance(cell, float) else cell


def _parse_id(cell: Any) -> int | ExternalId:
    text = str(_parse_text(cell)).strip()
    if ID_PATTERN.fullmatch(text.removesuffix(".0").lstrip("0")):
        return int(text.removesuffix(".0"))
    if not isinstance(cell, str) or len(text.split()) > 1 or text.count(".") > 1 or not any(map(str.isalpha, text)):
        raise InvalidInputError(
            f"{truncate_repr(cell)} is neither a database id nor an external id, such as customer_17."
        )
    return ExternalId(text)


def _parse_list(cell: Any) -> list[Any]:
    """Return the items of a multivalued cell. An `[id, name]` pair is one item."""
    if isinstance(cell, list):
        return [cell] if [type(item) for item in cell] == [int, str] else cell
    return split_names(cell) if type(cell) is str else [cell]


def _parse_date(cell: Any, date_orders: tuple[str, ...], options: ParseOptions) -> Any:
    if isinstance(cell, datetime):  # Round to the second, since Excel stores a time as a floating-point day fraction.
        return (cell + timedelta(milliseconds=500)).replace(microsecond=0)
    if not options.is_exact and (serial_date := dates.parse_serial_date(cell)):
        return serial_date
    return dates.parse_date(cell, date_orders, options.lang) if isinstance(cell, str) else cell


def _parse_json(cell: Any) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except ValueError, RecursionError:
        raise InvalidInputError(f"{truncate_repr(cell)} is not valid JSON.") from None
