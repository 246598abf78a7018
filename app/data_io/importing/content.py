"""Loads a file of any supported format, and converts its content to an `ImportTable`."""

import asyncio

from app.data_io.formats import FORMATS
from app.data_io.formats.base import MAX_IMPORT_ROWS, ParsedContent, ReadOptions, SheetGrid, Workbook
from app.data_io.importing.grids import build_table_from_grid, select_data_sheet
from app.data_io.importing.headers import HeaderResolver
from app.data_io.importing.table import ImportTable
from app.data_io.importing.trees import build_table_from_tree
from app.errors import InvalidInputError, truncate_repr
from app.schema.paths import FieldPath
from app.storage.file_store import FileStore, is_url
from app.utils.admission import MemoryReservation

ROW_OVERHEAD_BYTES = 900
CELL_OVERHEAD_BYTES = 110


async def read_content(
    memory: MemoryReservation, file_store: FileStore, data: str, format_name: str, options: ReadOptions
) -> ParsedContent:
    """Parse `data`, which is inline content or a stored file's URL. The worst-case memory is reserved first."""
    file_format = FORMATS[format_name]
    stored_file = await file_store.resolve_url(data) if is_url(data) else None
    size = stored_file.size if stored_file else len(data)
    await memory.reserve_bytes(size * file_format.memory_factor + min(size // 2, MAX_IMPORT_ROWS) * ROW_OVERHEAD_BYTES)
    content = await file_store.read_bytes(stored_file) if stored_file else data
    return await asyncio.to_thread(file_format.parse_file, content, options)


def estimate_table_bytes(table: ImportTable) -> int:
    """Return the approximate memory that the rows of `table` use."""
    return sum(
        ROW_OVERHEAD_BYTES + sum(CELL_OVERHEAD_BYTES + len(str(cell)) for cell in row.cells.values())
        for row in table.rows
    )


async def build_table(content: ParsedContent, headers: HeaderResolver) -> ImportTable:
    """Convert `content` to an `ImportTable` with resolved columns. Raise `InvalidInputError` if there are no rows."""
    notes = []
    if isinstance(content, Workbook):
        sheet_title = await select_data_sheet(content, headers)
        if sum(bool(grid.rows) for grid in content.grids.values()) > 1:
            notes.append(f"Only the sheet {truncate_repr(sheet_title)} was read.")
        content = content.grids[sheet_title]
    if isinstance(content, SheetGrid):
        table = await build_table_from_grid(content, headers)
    else:
        table = await build_table_from_tree(content.records, headers)
    if not table.rows and not table.errors:
        raise InvalidInputError("The file has no rows to import.")
    headers.check_mapping_was_used()
    table.notes += notes
    _drop_id_only_lines(table, headers)
    return table


def _drop_id_only_lines(table: ImportTable, headers: HeaderResolver) -> None:
    """Ignore the id column of lines that have no other column, since those lines have no value to import."""
    paths_with_values: set[FieldPath] = set()
    for column in table.columns:
        if column.field.name != "id":
            paths_with_values.update(column.line_path[:depth] for depth in range(len(column.line_path) + 1))
    id_columns = [column for column in table.columns if column.line_path and column.line_path not in paths_with_values]
    headers.ignored += [column.header for column in id_columns]
    table.columns = [column for column in table.columns if column not in id_columns]
