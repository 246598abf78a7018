"""Reads the .xlsx format with openpyxl in streaming mode."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from app.data_io.formats import base
from app.data_io.formats.workbook.sheet import (
    CellCounter,
    Sheet,
    SheetIterator,
    apply_number_format,
    build_formula_error,
    normalize_datetime,
)
from app.utils.units import MIB

MERGED_RANGE_PATTERN = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')

warnings.filterwarnings("ignore", module="openpyxl")  # openpyxl only warns of features that a save would drop.


def iter_sheets(data: bytes) -> SheetIterator:
    """Yield each sheet of an .xlsx file."""
    with closing(_open_workbook(data, formula_results=False)) as workbook:
        for sheet in workbook.worksheets:
            yield Sheet(sheet.title, sheet.sheet_state == "visible", partial(_read_grid, data, sheet))


def _open_workbook(data: bytes, *, formula_results: bool) -> Any:
    """Open the workbook. A formula cell contains its cached result if `formula_results`, and its formula if not."""
    return load_workbook(io.BytesIO(data), read_only=True, data_only=formula_results, keep_links=False)


def _read_grid(data: bytes, sheet: Any, cell_counter: CellCounter) -> base.SheetGrid:
    rows, formula_columns_by_row = [], {}
    for row_index, cells in enumerate(_iter_rows(sheet)):
        if any(cell.value is not None for cell in cells):  # Empty but formatted rows often extend to the sheet's limit.
            base.check_row_count(row_index)
        cell_counter.add_cells(len(cells) or 1)
        rows.append(list(map(_read_cell, cells)))
        if formula_columns := [column_index for column_index, cell in enumerate(cells) if cell.data_type == "f"]:
            formula_columns_by_row[row_index] = formula_columns
    if formula_columns_by_row:
        _replace_formulas(data, sheet.title, rows, formula_columns_by_row)
    return base.SheetGrid(rows, _find_merged_cells(sheet))


def _find_merged_cells(sheet: Any) -> list[tuple[int, int]]:
    """Return `Grid.merged_cells` from the sheet's XML, since openpyxl omits merged ranges in streaming mode."""
    with sheet._get_source() as source:
        ranges = [range_boundaries(reference.decode()) for reference in _iter_merged_ranges(source)]
    return [(top - 1, left - 1) for left, top, _, bottom in ranges if bottom > top]


def _iter_merged_ranges(source: IO[bytes]) -> Iterator[bytes]:
    partial_tag = b""
    while chunk := source.read(MIB):
        complete_tags, _, partial_tag = (partial_tag[-100:] + chunk).rpartition(b"<")
        yield from MERGED_RANGE_PATTERN.findall(complete_tags)


def _replace_formulas(
    data: bytes, sheet_title: str, rows: list[list[Any]], formula_columns_by_row: dict[int, list[int]]
) -> None:
    """Replace each formula in `rows` with its cached result, or with a `CellError` if no result is cached."""
    missing_result = base.CellError("This formula has no result yet. Open the file in a spreadsheet, and save it.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # A program that can't evaluate formulas saves 0 as each result, and sets `fullCalcOnLoad`.
        has_placeholders = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    placeholders = (None, 0) if has_placeholders else (None,)
    with closing(_open_workbook(data, formula_results=True)) as workbook:
        for row_index, cells in enumerate(_iter_rows(workbook[sheet_title])):
            for column_index in formula_columns_by_row.get(row_index, ()):
                cell = cells[column_index]
                is_missing = cell.data_type == "n" and cell.value in placeholders
                rows[row_index][column_index] = missing_result if is_missing else _read_cell(cell)


def _iter_rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs declare wrong dimensions, which would truncate the sheet.
    yield from sheet.iter_rows()


def _read_cell(cell: Any) -> Any:
    match value := cell.value:
        case str():
            return build_formula_error(value) if cell.data_type == "e" else base.unescape_xml(value)
        case datetime():
            return normalize_datetime(value)
        case int() | float() if cell.data_type == "n":
            return apply_number_format(value, cell.number_format)
    return value
