"""Converts a sheet to an `ImportTable`: finds the header, resolves the columns, and skips non-record rows."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from app.data_io.formats.base import SheetGrid, Workbook
from app.data_io.importing.group_headings import find_duplicate_rows, find_heading_rows
from app.data_io.importing.headers import WILDCARD_HEADER, HeaderResolver, ImportColumn
from app.data_io.importing.table import ImportRow, ImportTable, RowError, RowErrorList, is_blank
from app.data_io.importing.totals import find_total_rows
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.utils.concurrency import drain_list

HEADER_SEARCH_ROW_COUNT = 30
MAX_COLUMNS = 1000


class _HeaderScore(NamedTuple):
    known_count: int  # The number of cells that match a field.
    cell_count: int  # The number of non-blank cells.


async def select_data_sheet(workbook: Workbook, headers: HeaderResolver) -> str:
    """Return the title of the sheet with the data. Raise `InvalidInputError` if several sheets qualify.

    A workbook often also has an empty sheet, or a sheet of notes that matches a few fields.
    """
    known_counts = {}
    for title, grid in workbook.grids.items():
        if len(grid.rows) > 1:
            _, known_counts[title] = await _find_header_row(grid.rows, headers)
    matching_titles = [title for title, count in known_counts.items() if 2 * count > max(known_counts.values())]
    candidates = matching_titles or list(known_counts) or list(workbook.grids)[:1]
    if len(candidates) > 1:
        raise InvalidInputError(f"Several sheets contain data. Give `sheet`, one of: {', '.join(candidates)}.")
    return candidates[0]


async def build_table_from_grid(grid: SheetGrid, headers: HeaderResolver) -> ImportTable:
    """Convert `grid` to an `ImportTable`, consuming its rows. If the columns are invalid, the table has only errors."""
    header_index, _ = await _find_header_row(grid.rows, headers)
    if header_index is None:
        raise InvalidInputError("The file is empty.")
    columns, errors = await _resolve_columns(grid.rows, header_index, headers)
    errors += _find_duplicate_column_errors(columns, header_index)
    errors += _find_merged_cell_errors(grid, columns, header_index)
    if errors:
        return ImportTable([], [], RowErrorList(errors))
    header_texts = _read_header_texts(grid.rows[header_index])
    if headers.drops_unknown:  # The wildcard also drops columns that have no header.
        header_texts = [header or WILDCARD_HEADER for header in header_texts]
    return await asyncio.to_thread(_read_data_rows, grid.rows, header_index, header_texts, columns)


async def _find_header_row(rows: list[list[Any]], headers: HeaderResolver) -> tuple[int | None, int]:
    """Return the header row's index and its number of known headers. A title or a note may precede the header row."""
    scores = await _score_header_candidates(rows, headers)
    if not scores:
        return None, 0
    max_cell_count = max(score.cell_count for score in scores.values())
    # Data cells can match field labels too, so the first row above both thresholds wins over a higher score.
    for row_index, (known_count, cell_count) in scores.items():
        if 2 * known_count >= cell_count and 2 * cell_count > max_cell_count:
            return row_index, known_count
    best_index = max(scores, key=lambda row_index: (scores[row_index], -row_index))
    return best_index, scores[best_index].known_count


async def _score_header_candidates(rows: list[list[Any]], headers: HeaderResolver) -> dict[int, _HeaderScore]:
    scores = {}
    for row_index, row in enumerate(rows[:HEADER_SEARCH_ROW_COUNT]):
        texts = [text for text in _read_header_texts(row) if text]
        if len(texts) > MAX_COLUMNS:
            raise InvalidInputError(f"A file may have at most {MAX_COLUMNS} columns.")
        if texts:
            scores[row_index] = _HeaderScore(sum([await headers.is_known_header(text) for text in texts]), len(texts))
    return scores


def _read_header_texts(row: list[Any]) -> list[str]:
    return ["" if is_blank(cell) else str(cell).strip() for cell in row]


async def _resolve_columns(
    rows: list[list[Any]], header_index: int, headers: HeaderResolver
) -> tuple[dict[int, ImportColumn], list[RowError]]:
    """Return the columns by index, and the header errors. An unresolved column without values is ignored."""
    columns, errors_by_index = {}, {}
    header_texts = _read_header_texts(rows[header_index])
    for column_index, header in enumerate(header_texts):
        try:
            if header and (column := await headers.resolve_column(header)):
                columns[column_index] = column
        except (InvalidInputError, AmbiguousError) as error:
            errors_by_index[column_index] = error

    def iter_header_errors() -> Iterator[RowError]:
        for column_index, error in errors_by_index.items():
            data_rows = islice(rows, header_index + 1, None)
            if columns and all(is_blank(row[column_index]) for row in data_rows if column_index < len(row)):
                headers.ignored.append(header_texts[column_index])
            else:
                yield RowError(header_index + 1, header_texts[column_index], error)

    return columns, await asyncio.to_thread(list, iter_header_errors())


def _find_duplicate_column_errors(columns: dict[int, ImportColumn], header_index: int) -> Iterator[RowError]:
    headers_by_target = defaultdict(list)
    for column in columns.values():
        headers_by_target[column.target].append(column.header)
    for target, duplicates in headers_by_target.items():
        if len(duplicates) > 1:
            error = InvalidInputError(f"The columns {duplicates} all map to {target}. Drop all but one.")
            yield RowError(header_index + 1, duplicates[-1], error)


def _find_merged_cell_errors(grid: SheetGrid, columns: dict[int, ImportColumn], header_index: int) -> list[RowError]:
    if any(column.line_path for column in columns.values()):  # A record's cells may be merged across its lines' rows.
        return []
    header_texts = _read_header_texts(grid.rows[header_index])
    error = InvalidInputError("This cell is merged with those below it. Unmerge them, and fill in each row.")
    return [
        RowError(row_index + 1, header_texts[column_index], error)
        for row_index, column_index in grid.merged_cells
        if row_index > header_index and column_index in columns
    ]


def _read_data_rows(
    rows: list[list[Any]], header_index: int, header_texts: list[str], columns: dict[int, ImportColumn]
) -> ImportTable:
    table = ImportTable(list(columns.values()), [])
    heading_numbers = _report_group_headings(rows, header_index, columns, table)
    skipped_numbers = heading_numbers or _report_total_rows(rows, header_index, columns, table)
    header_row = rows[header_index]
    for row_number, cells in enumerate(drain_list(rows), 1):
        if row_number <= header_index + 1 or row_number in skipped_numbers:
            continue
        value_indexes = [index for index, cell in enumerate(cells) if not is_blank(cell)]
        if error := _find_headerless_value_error(cells, value_indexes, header_texts):
            table.errors.append(RowError(row_number, None, error))
        elif value_indexes and cells != header_row:  # A paginated report repeats its header row.
            table.rows.append(_build_row(row_number, cells, columns))
    return table


def _find_headerless_value_error(
    cells: list[Any], value_indexes: list[int], header_texts: list[str]
) -> InvalidInputError | None:
    for index in value_indexes:
        if index >= len(header_texts) or not header_texts[index]:
            return InvalidInputError(
                f"{truncate_repr(cells[index])} has no column header. Is there an unquoted separator in the row?"
            )
    return None


def _build_row(row_number: int, cells: list[Any], columns: dict[int, ImportColumn]) -> ImportRow:
    return ImportRow(
        row_number, {column: cells[index] if index < len(cells) else None for index, column in columns.items()}
    )


def _report_group_headings(
    rows: list[list[Any]], header_index: int, columns: dict[int, ImportColumn], table: ImportTable
) -> set[int]:
    """Return the row numbers of group headings, and add a note or errors for those rows to `table`."""
    multirow_indexes = {
        index for index, column in columns.items() if column.line_path or column.field.type == "many2many"
    }
    numbered_rows = enumerate(rows[header_index + 1 :], header_index + 2)
    rows_by_number = {row_number: row for row_number, row in numbered_rows if not all(map(is_blank, row))}

    def is_record_start(row: list[Any]) -> bool:
        return any(not is_blank(cell) for index, cell in enumerate(row) if index not in multirow_indexes)

    heading_numbers, is_certain = find_heading_rows(rows_by_number, is_record_start)
    if not is_certain:
        error = AmbiguousError(
            "This row may be a group heading, but its count or total doesn't match the rows below. Delete it, or "
            "if it is a record, move another record to the top."
        )
        table.errors.extend(RowError(row_number, None, error) for row_number in heading_numbers)
    elif heading_numbers:
        table.notes.append(f"These rows are group headings, and were skipped: {truncate_repr(heading_numbers)}.")
        error = AmbiguousError(
            "An earlier group has this same row, as when a record has two tags. Export it ungrouped."
        )
        duplicate_numbers = find_duplicate_rows(rows_by_number, heading_numbers, is_record_start)
        table.errors.extend(RowError(row_number, None, error) for row_number in duplicate_numbers)
    return set(heading_numbers)


def _report_total_rows(
    rows: list[list[Any]], header_index: int, columns: dict[int, ImportColumn], table: ImportTable
) -> set[int]:
    """Return the row numbers of total rows, and add a note and any errors for those rows to `table`."""
    id_indexes = {index for index, column in columns.items() if column.field.name == "id"}
    error = AmbiguousError(
        "This row may be a total of those above. Delete it, or move it to the top if it is a record."
    )
    total_numbers = []
    for row_index, is_certain in find_total_rows(rows[header_index + 1 :], id_indexes):
        row_number = header_index + 2 + row_index
        total_numbers.append(row_number)
        if not is_certain:
            table.errors.append(RowError(row_number, None, error))
    if total_numbers:
        table.notes.append(f"These rows are totals, and were skipped: {truncate_repr(total_numbers)}.")
    return set(total_numbers)
