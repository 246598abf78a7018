"""Writes XLSX as raw XML, one column at a time. A library with a per-cell API would dominate the export's run time."""

import zipfile
from datetime import datetime
from pathlib import Path
from unicodedata import east_asian_width

from openpyxl.utils import get_column_letter

from app import Json
from app.context.call_context import CallContext
from app.data_io.formats import base
from app.data_io.formats.layout import OutputColumn, build_columns, format_local_time
from app.errors import InvalidInputError
from app.queries.reading import FieldProjection
from app.schema.fields import NUMERIC_TYPES, TEXT_TYPES

MIME_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MAX_ROWS = 1_048_576
MAX_CELL_LENGTH = 32_767  # In UTF-16 units.
TRUNCATION_MARKER = " [cut: too long for Excel]"
MAX_REPORTED_TRUNCATIONS = 10
EPOCH = datetime(1899, 12, 30)
MIN_DATE = "1900-03-01"  # Excel's serial dates include a nonexistent 29 February 1900, and no earlier years.

SCHEMAS_URL = "http://schemas.openxmlformats.org"
MAIN_NAMESPACE = f'xmlns="{SCHEMAS_URL}/spreadsheetml/2006/main"'
RELATIONS_URL = f"{SCHEMAS_URL}/officeDocument/2006/relationships"
PART_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
DATE_STYLE, DATETIME_STYLE, HEADER_STYLE, AMOUNT_STYLE = 1, 2, 3, 4
STATIC_PARTS = {
    "[Content_Types].xml": f"""<Types xmlns="{SCHEMAS_URL}/package/2006/content-types">
        <Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
        <Default Extension="xml" ContentType="application/xml"/>
        <Override PartName="/xl/workbook.xml" ContentType="{PART_TYPE}.sheet.main+xml"/>
        <Override PartName="/xl/styles.xml" ContentType="{PART_TYPE}.styles+xml"/>
        <Override PartName="/xl/worksheets/sheet1.xml" ContentType="{PART_TYPE}.worksheet+xml"/></Types>""",
    "_rels/.rels": f"""<Relationships xmlns="{SCHEMAS_URL}/package/2006/relationships">
        <Relationship Id="rId1" Type="{RELATIONS_URL}/officeDocument" Target="xl/workbook.xml"/></Relationships>""",
    "xl/_rels/workbook.xml.rels": f"""<Relationships xmlns="{SCHEMAS_URL}/package/2006/relationships">
        <Relationship Id="rId1" Type="{RELATIONS_URL}/worksheet" Target="worksheets/sheet1.xml"/>
        <Relationship Id="rId2" Type="{RELATIONS_URL}/styles" Target="styles.xml"/></Relationships>""",
    "xl/workbook.xml": f"""<workbook {MAIN_NAMESPACE} xmlns:r="{RELATIONS_URL}">
        <sheets><sheet name="Records" sheetId="1" r:id="rId1"/></sheets></workbook>""",
    "xl/styles.xml": f"""<styleSheet {MAIN_NAMESPACE}>
        <numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>
        <numFmt numFmtId="165" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>
        <fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>
        <font><b/><sz val="11"/><name val="Calibri"/></font></fonts>
        <fills count="3"><fill><patternFill patternType="none"/></fill>
        <fill><patternFill patternType="gray125"/></fill>
        <fill><patternFill patternType="solid"><fgColor rgb="FFECE6EB"/></patternFill></fill></fills>
        <borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>
        <cellXfs count="5"><xf xfId="0"/><xf xfId="0" numFmtId="164" applyNumberFormat="1"/>
        <xf xfId="0" numFmtId="165" applyNumberFormat="1"/>
        <xf xfId="0" fontId="1" fillId="2" applyFont="1" applyFill="1"/>
        <xf xfId="0" numFmtId="4" applyNumberFormat="1"/></cellXfs>
        <cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>""",
}
FROZEN_HEADER = (
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
)
MAX_COLUMN_WIDTH = 60
WIDTH_SAMPLE_SIZE = 500
BLANK_CELL = "<c/>"
TEXT_CELL = '<c t="inlineStr"><is><t xml:space="preserve">%s</t></is></c>'


class ExcelWriter:
    """Writes records to one worksheet, with a frozen header row and column filters."""

    def __init__(self, path: Path, ctx: CallContext, projection: FieldProjection) -> None:
        self.notes: list[str] = []
        self._timezone = ctx.timezone
        self._projection = projection
        self._row_count = 1  # Includes the header row.
        self._truncated_cells: list[str] = []
        self._archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, part in STATIC_PARTS.items():
            self._archive.writestr(name, XML_DECLARATION + part)
        self._sheet = self._archive.open("xl/worksheets/sheet1.xml", "w")
        self._has_header = False

    def write_records(self, records: list[Json]) -> None:
        """Append the rows of `records`. Raise `InvalidInputError` if the sheet would exceed `MAX_ROWS`."""
        columns = build_columns(self._projection, records)
        self._write_header(columns)
        if self._row_count + len(columns[0].cells) > MAX_ROWS:
            raise InvalidInputError(
                f"With their lines, these records exceed Excel's {MAX_ROWS:,} rows. Export them as csv."
            )
        rows = list(map("".join, zip(*map(self._format_column, columns), strict=True)))
        self._sheet.write(f"<row>{'</row><row>'.join(rows)}</row>".encode() if rows else b"")
        self._row_count += len(rows)

    def close(self) -> None:
        """Finish the worksheet, close the archive, and add a note if cells were truncated."""
        columns = build_columns(self._projection, [])
        self._write_header(columns)
        auto_filter = f'<autoFilter ref="A1:{get_column_letter(len(columns))}{self._row_count}"/>'
        self._sheet.write(f"</sheetData>{auto_filter}</worksheet>".encode())
        self._sheet.close()
        self._archive.close()
        if self._truncated_cells:
            self.notes.append(
                f"Cells over Excel's {MAX_CELL_LENGTH:,} characters were truncated and marked "
                f"({len(self._truncated_cells)} in total): "
                f"{', '.join(self._truncated_cells[:MAX_REPORTED_TRUNCATIONS])}. The other formats don't truncate."
            )

    def _write_header(self, columns: list[OutputColumn]) -> None:
        """Write the column widths and the header row, once. The widths are computed from the first batch."""
        if self._has_header:
            return
        self._has_header = True
        widths = "".join(
            f'<col min="{column_number}" max="{column_number}" width="{_compute_width(column)}" customWidth="1"/>'
            for column_number, column in enumerate(columns, 1)
        )
        header_cell = TEXT_CELL.replace("<c ", f'<c s="{HEADER_STYLE}" ')
        headers = "".join(header_cell % base.escape_xml(column.header) for column in columns)
        start_tag = f"{XML_DECLARATION}<worksheet {MAIN_NAMESPACE}>"
        self._sheet.write(f"{start_tag}{FROZEN_HEADER}<cols>{widths}</cols><sheetData><row>{headers}</row>".encode())

    def _format_column(self, column: OutputColumn) -> list[str]:
        if column.type in NUMERIC_TYPES:
            return _format_numbers(column)
        if column.type == "boolean":
            return [BLANK_CELL if cell is None else f'<c t="b"><v>{cell:d}</v></c>' for cell in column.cells]
        if column.type in ("date", "datetime"):
            return [self._format_date(cell, column.type) if cell else BLANK_CELL for cell in column.cells]
        return self._format_texts(column)

    def _format_texts(self, column: OutputColumn) -> list[str]:
        texts = _convert_to_texts(column)
        if max(map(len, texts), default=0) > MAX_CELL_LENGTH // 2:  # A character takes at most two UTF-16 units.
            texts = [
                self._truncate_text(text, column.header, row_number)
                for row_number, text in enumerate(texts, self._row_count + 1)
            ]
        if base.XML_UNSAFE_PATTERN.search("".join(texts)):
            texts = list(map(base.escape_xml, texts))
        return [TEXT_CELL % text if text else BLANK_CELL for text in texts]

    def _format_date(self, iso_value: str, field_type: str) -> str:
        """Return a date cell, or a text cell if the value is ambiguous in local time or is before `MIN_DATE`."""
        local_value = iso_value if field_type == "date" else format_local_time(iso_value, self._timezone)
        if local_value is None or local_value < MIN_DATE:
            return TEXT_CELL % iso_value
        days = (datetime.fromisoformat(local_value) - EPOCH).total_seconds() / 86_400
        return f'<c s="{DATE_STYLE if field_type == "date" else DATETIME_STYLE}"><v>{days}</v></c>'

    def _truncate_text(self, text: str, header: str, row_number: int) -> str:
        encoded = text.encode("utf-16-le")
        if len(encoded) <= 2 * MAX_CELL_LENGTH:
            return text
        self._truncated_cells.append(f"{header} in row {row_number}")
        max_bytes = 2 * (MAX_CELL_LENGTH - len(TRUNCATION_MARKER))
        return encoded[:max_bytes].decode("utf-16-le", errors="ignore") + TRUNCATION_MARKER


def _format_numbers(column: OutputColumn) -> list[str]:
    style = f' s="{AMOUNT_STYLE}"' if column.type == "monetary" else ""
    return [BLANK_CELL if cell is None or cell is False else f"<c{style}><v>{cell}</v></c>" for cell in column.cells]


def _convert_to_texts(column: OutputColumn) -> list[str]:
    if column.type in TEXT_TYPES:
        return [cell or "" for cell in column.cells]
    return [base.format_text(cell or "") for cell in column.cells]


def _compute_width(column: OutputColumn) -> int:
    """Return the column's width in characters, including padding for the header's filter button."""
    cells = [cell for cell in column.cells[:WIDTH_SAMPLE_SIZE] if cell]
    texts = [f"{cell:,.2f}" if isinstance(cell, float) else str(cell)[:MAX_COLUMN_WIDTH] for cell in cells]
    widths = map(_compute_display_width, [f"{column.header}___", *texts])
    return min(max(widths), MAX_COLUMN_WIDTH) + 2


def _compute_display_width(text: str) -> int:
    """Return the display width of `text`, counting a wide East Asian character as two."""
    return sum(1 + (east_asian_width(character) == "W") for character in text)
