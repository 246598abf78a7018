"""Builds XLSX, XLS and ODS files from the same rows."""

import io
from datetime import date
from typing import NamedTuple

import odfdo
import openpyxl
import xlwt


class PercentageCell(NamedTuple):
    """A cell value with a percentage number format."""

    fraction: float


def _serialize_workbook(workbook):
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def build_xlsx(rows):
    """Return an XLSX file with `rows`."""
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 1):
        for column_number, value in enumerate(row, 1):
            cell = workbook.active.cell(
                row_number, column_number, value.fraction if isinstance(value, PercentageCell) else value
            )
            if isinstance(value, PercentageCell):
                cell.number_format = "0%"
    return _serialize_workbook(workbook)


def build_xls(rows):
    """Return an XLS file with `rows`."""
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Sheet")
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            number_format = (
                "0%" if isinstance(value, PercentageCell) else "yyyy-mm-dd" if isinstance(value, date) else "General"
            )
            value = value.fraction if isinstance(value, PercentageCell) else value
            sheet.write(row_index, column_index, value, xlwt.easyxf(num_format_str=number_format))
    return _serialize_workbook(workbook)


def build_ods(rows, last_row_repeated=1):
    """Return an ODS file with `rows`. The last row has the repeat count `last_row_repeated`."""
    document, table = odfdo.Document("spreadsheet"), odfdo.Table("Sheet")
    for row_number, values in enumerate(rows, 1):
        if isinstance(values, odfdo.Row):
            table.append_row(values)
            continue
        row = odfdo.Row(repeated=last_row_repeated if row_number == len(rows) else None)
        for value in values:
            is_percent = isinstance(value, PercentageCell)
            row.append_cell(odfdo.Cell(value.fraction, cell_type="percentage") if is_percent else odfdo.Cell(value))
        row.append_cell(odfdo.Cell(repeated=16_000))  # LibreOffice pads each row with empty cells.
        table.append_row(row)
    document.body.clear()
    document.body.append(table)
    return _serialize_workbook(document)
