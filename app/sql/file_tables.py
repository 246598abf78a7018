"""Load a SQL table from a file with the importer's parsers. Each column's type is inferred from its cells."""

import asyncio
import re
from dataclasses import replace
from datetime import date, datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, override

import orjson

from app.context.call_context import CallContext
from app.data_io.formats.base import ReadOptions, RecordTree
from app.data_io.importing import dates, numbers
from app.data_io.importing.cells import ParseOptions, parse_cells
from app.data_io.importing.content import build_table, read_content
from app.data_io.importing.headers import HeaderResolver, ImportColumn
from app.data_io.importing.table import ImportRow, ImportTable, is_blank
from app.policy import Policy
from app.rows.link_tokens import has_token_marker
from app.rows.redaction import redact_output
from app.schema.fields import build_field
from app.schema.paths import FieldPath
from app.sql.tables import DECIMAL_SCALE, SqlTable, build_column_projection
from app.storage.file_store import FileStore

# Matches codes, barcodes and phone numbers, which stay text so that no character is lost.
CODE_PATTERN = re.compile(r"[^\W\d]|^\s*(\+|0\d)|\d{12}|\d-\d")
YEAR_PATTERN = re.compile(r"\d{4}|\d\d?/\d\d?/\d\d")
DECIMAL_MARK_PATTERN = re.compile("[.,]")


class _TextHeaderResolver(HeaderResolver):
    """Resolves every header to a text column, without a model."""

    def __init__(self, policy: Policy, *, headers_are_keys: bool) -> None:
        self.ignored, self.drops_unknown = [], False
        self._policy = policy
        self._headers_are_keys = headers_are_keys
        self._columns = {}

    @override
    async def is_known_header(self, header: str) -> bool:
        """Return whether `header` contains a letter. The keys of JSON and XML records never count as known."""
        return not self._headers_are_keys and any(map(str.isalpha, header))

    @override
    async def resolve_path(self, header: str) -> FieldPath | None:
        """Return None, since no header refers to an Odoo field."""
        return None

    @override
    async def resolve_column(self, header: str) -> ImportColumn | None:
        """Return the text column for `header`, with any token redacted, since SQL can read a column's name."""
        header = redact_output(self._policy, header)
        if header not in self._columns:  # The field name is quoted, so that the importer doesn't interpret `id`.
            self._columns[header] = ImportColumn(header, (), build_field("", repr(header.casefold()), {"type": "char"}))
        return self._columns[header]

    @override
    def check_mapping_was_used(self) -> None:
        """Do nothing, since a SQL table has no header mapping."""


async def load_file_table(
    ctx: CallContext,
    file_store: FileStore,
    name: str,
    output_path: Path,
    data: str,
    format_name: str,
    read_options: ReadOptions,
    parse_options: ParseOptions,
) -> SqlTable:
    """Parse the file `data`, write its rows to `output_path` as JSON, and return the table `name`."""
    content = await read_content(ctx.memory, file_store, data, format_name, read_options)
    resolver = _TextHeaderResolver(ctx.policy, headers_are_keys=isinstance(content, RecordTree))
    table = await build_table(content, resolver)
    column_types = await asyncio.to_thread(_parse_columns, table, parse_options)
    if table.errors:
        row_number, column, error = table.errors.stored[0]
        raise error.with_message(f"In {name}, row {row_number}{f', {column}' if column else ''}: {error}")
    await asyncio.to_thread(_write_json_rows, ctx.policy, table, output_path)
    for note in (*read_options.notes, *table.notes):
        ctx.notes.add(note)
    return SqlTable(name, output_path, build_column_projection(column_types), len(table.rows))


def _parse_columns(table: ImportTable, options: ParseOptions) -> dict[str, str]:
    """Infer each column's field type, parse the cells of `table` in place, and return the types by header."""
    typed_columns = {}
    for column in table.columns:
        field_type = _infer_field_type([row.cells.get(column) for row in table.rows], options)
        typed_columns[column] = replace(column, field=replace(column.field, type=field_type))
    table.columns = list(typed_columns.values())
    for index, row in enumerate(table.rows):
        table.rows[index] = ImportRow(row.number, {typed_columns[column]: cell for column, cell in row.cells.items()})
    parse_cells(table, options)
    return {column.header: column.field.type for column in typed_columns.values()}


def _write_json_rows(policy: Policy, table: ImportTable, path: Path) -> None:
    """Write the rows of `table` to `path`. Tokens are redacted first, since SQL could separate one from its URL."""
    with path.open("wb") as file:
        for index, row in enumerate(table.rows):
            file.write(b"," if index else b"[")
            row_json = orjson.dumps({column.header: cell for column, cell in row.cells.items()}, default=str)
            if has_token_marker(row_json.decode()):
                row_json = orjson.dumps(redact_output(policy, orjson.loads(row_json)))
            file.write(row_json)
        file.write(b"]")


def _infer_field_type(cells: list[Any], options: ParseOptions) -> str:
    values = list(filterfalse(is_blank, cells))
    if not values:
        return "char"
    if set(map(type, values)) == {bool}:
        return "boolean"
    texts = {value for value in values if isinstance(value, str)}
    typed_values = [value for value in values if not isinstance(value, str)]
    return _infer_numeric_type(typed_values, texts, options) or _infer_date_type(typed_values, texts, options) or "char"


def _infer_numeric_type(typed_values: list[Any], texts: set[str], options: ParseOptions) -> str | None:
    if texts and options.is_exact:  # JSON has a number type, so its strings are not parsed as numbers.
        return None
    if not set(map(type, typed_values)) <= {int, float} or not all(map(_is_number, texts)):
        return None
    if all(value == int(value) for value in typed_values) and not any(map(DECIMAL_MARK_PATTERN.search, texts)):
        return "integer"
    return "monetary" if all(map(_has_decimal_scale, typed_values)) else "float"


def _infer_date_type(typed_values: list[Any], texts: set[str], options: ParseOptions) -> str | None:
    value_types = set(map(type, typed_values))
    if not value_types <= {date, datetime}:
        return None
    parsed_dates = [_try_parse_date(text, options.lang) for text in texts]
    if not all(parsed_dates):
        return None
    return "datetime" if datetime in {*value_types, *map(type, parsed_dates)} else "date"


def _has_decimal_scale(value: float) -> bool:
    """Return whether `value` has at most `DECIMAL_SCALE` decimals, ignoring floating-point error."""
    return round(value, DECIMAL_SCALE) == round(value, 12)


def _is_number(text: str) -> bool:
    if CODE_PATTERN.search(text):
        return False
    return any(numbers.try_parse_number(text, mark) is not None for mark in numbers.DECIMAL_MARKS)


def _try_parse_date(text: str, lang: str) -> date | None:
    if not YEAR_PATTERN.search(text) or text.isdigit():
        return None
    candidates = (dates.try_parse_date(text, order, lang) for order in dates.DATE_ORDERS)
    return next(filter(None, candidates), None)
