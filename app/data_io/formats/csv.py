"""Reads and writes CSV. Exported files open correctly in Excel, and can be imported without loss."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.data_io.formats import base
from app.data_io.formats.layout import OutputColumn, build_columns, format_local_time
from app.errors import InvalidInputError
from app.queries.reading import FieldProjection
from app.schema.fields import TEXT_TYPES

DELIMITERS = "\t;|,"  # In tie-breaking order. The comma is last, since names and numbers often contain commas.
SAMPLE_LENGTH = 100_000  # The number of characters that delimiter detection inspects.
SAMPLE_ROW_COUNT = 50
LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)

# `CsvWriter` escapes text that a spreadsheet would evaluate as a formula with an apostrophe. `parse_file` unescapes.
FORMULA_PREFIXES = "=+-@\t\r'"
FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")

csv.field_size_limit(2**30)


class CsvWriter:
    """Writes records as UTF-8 CSV with a header row."""

    def __init__(self, path: Path, ctx: CallContext, projection: FieldProjection) -> None:
        self.notes: list[str] = []
        self._timezone = ctx.timezone
        self._projection = projection
        self._file = path.open("w", encoding="utf-8-sig", newline="")  # Excel detects UTF-8 by the byte order mark.
        self._writer = csv.writer(self._file)
        headers = [column.header for column in build_columns(projection, [])]
        self._writer.writerow(escape_formulas(headers))

    def write_records(self, records: list[Json]) -> None:
        """Append the rows of `records`."""
        self._writer.writerows(zip(*map(self._format_column, build_columns(self._projection, records)), strict=True))

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _format_column(self, column: OutputColumn) -> list[Any]:
        match column.type:
            case "integer" | "date" | "many2one_reference":
                return column.cells
            case "float" | "monetary":
                return [cell and base.format_number(cell) for cell in column.cells]
            case "boolean":
                return [None if cell is None else str(cell).upper() for cell in column.cells]
            case "datetime":
                return self._format_datetimes(column.cells)
        return escape_formulas(_format_texts(column))

    def _format_datetimes(self, cells: list[Any]) -> list[Any]:
        return [cell and (format_local_time(cell, self._timezone) or cell).replace("T", " ") for cell in cells]


def _format_texts(column: OutputColumn) -> list[Any]:
    return column.cells if column.type in TEXT_TYPES else [cell and base.format_text(cell) for cell in column.cells]


def escape_formulas(cells: list[Any]) -> list[Any]:
    """Return `cells` with an apostrophe before each text that a spreadsheet would evaluate as a formula."""
    return [
        f"'{cell}" if cell and cell[0] in FORMULA_PREFIXES and FORMULA_PATTERN.match(cell) else cell for cell in cells
    ]


def parse_file(data: bytes | str, options: base.ReadOptions) -> base.SheetGrid:
    """Parse CSV. The delimiter comes from a leading `sep=` line, or is detected."""
    text = base.decode_text(data, options)
    if separator_line := SEPARATOR_LINE_PATTERN.match(text):
        # Remove the `sep=` line, since spreadsheet applications exclude that line from row numbers.
        text, delimiter = text[separator_line.end() :], separator_line[1]
    else:
        delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate))
    lines = (match[0] for match in LINE_PATTERN.finditer(text))  # StringIO would copy the text at 4 bytes a character.
    skips_spaces = _has_space_after_delimiter(text, delimiter)
    rows: list[list[Any]] = []
    cell_count = 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=skips_spaces, strict=True):
            rows.append([cell[1:] if cell[:1] == "'" and FORMULA_PATTERN.match(cell) else cell for cell in row])
            cell_count += len(row)
            base.check_row_count(len(rows))
            base.check_cell_count(cell_count)
    except csv.Error as error:
        raise InvalidInputError(f"Row {len(rows) + 1} is not valid CSV ({error}). Check its quotation marks.") from None
    return base.SheetGrid(rows)


def _score_delimiter(text: str, delimiter: str) -> tuple[int, int]:
    """Return how many sample rows have the most frequent column count under `delimiter`, and that column count."""
    rows = csv.reader(io.StringIO(text[:SAMPLE_LENGTH], newline=""), delimiter=delimiter, skipinitialspace=True)
    width_counts = Counter(len(row) for row in islice(rows, SAMPLE_ROW_COUNT) if len(row) > 1)
    return max(((row_count, width) for width, row_count in width_counts.items()), default=(0, delimiter == ","))


def _has_space_after_delimiter(text: str, delimiter: str) -> bool:
    """Return whether a space follows every delimiter of the first row, or precedes a quoted cell."""
    sample = text[:SAMPLE_LENGTH]
    first_line = next((line for line in sample.splitlines() if delimiter in line), "")
    if 0 < first_line.count(delimiter) == first_line.count(f"{delimiter} "):
        return True
    return bool(re.search(rf'{re.escape(delimiter)} +"[^",\r\n]', sample))
