"""Reads the binary .xls format of Excel 2003 and earlier."""

import io
from functools import partial
from typing import Any

import xlrd

from app.data_io.formats.base import SheetGrid
from app.data_io.formats.workbook.sheet import (
    CellCounter,
    Sheet,
    SheetIterator,
    apply_number_format,
    build_formula_error,
    normalize_datetime,
)


def iter_sheets(data: bytes) -> SheetIterator:
    """Yield each sheet of an .xls file."""
    with xlrd.open_workbook(
        file_contents=data, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
    ) as workbook:
        for sheet in workbook:
            yield Sheet(sheet.name, not sheet.visibility, partial(_read_grid, workbook, sheet))
            workbook.unload_sheet(sheet.name)


def _read_grid(workbook: Any, sheet: Any, cell_counter: CellCounter) -> SheetGrid:
    rows = []
    for cells in sheet.get_rows():
        cell_counter.add_cells(len(cells) or 1)
        rows.append([_read_cell(workbook, cell) for cell in cells])
    return SheetGrid(rows, [(top, left) for top, end_row, left, _ in sheet.merged_cells if end_row > top + 1])


def _read_cell(workbook: Any, cell: Any) -> Any:
    match cell.ctype:
        case xlrd.XL_CELL_NUMBER:
            number_format = workbook.format_map.get(workbook.xf_list[cell.xf_index].format_key)
            return apply_number_format(cell.value, (number_format and number_format.format_str) or "")
        case xlrd.XL_CELL_DATE:
            value = xlrd.xldate_as_datetime(cell.value, workbook.datemode)
            return value.time() if 0 <= cell.value < 1 else normalize_datetime(value)
        case xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        case xlrd.XL_CELL_ERROR:
            return build_formula_error(xlrd.error_text_from_code[cell.value])
    return cell.value or None
