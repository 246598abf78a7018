"""Reads OpenDocument spreadsheets one row at a time, since a tree of the whole XML document could exhaust memory."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from lxml.etree import iterparse, strip_elements, strip_tags
from odfdo import Cell, Element

from app.data_io.formats.base import SheetGrid, check_row_count
from app.data_io.formats.workbook.sheet import (
    CellCounter,
    Sheet,
    SheetIterator,
    apply_number_format,
    build_formula_error,
    normalize_datetime,
)

CONTENT_PATH = "content.xml"
TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
STYLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
CALC_NAMESPACE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
COMMENT_TAG = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}annotation"
HYPERLINK_TAG = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}a"
SHEET_TAG = f"{TABLE_NAMESPACE}table"
ROW_TAG = f"{TABLE_NAMESPACE}table-row"
SHEET_STYLE_TAG = f"{STYLE_NAMESPACE}table-properties"


def iter_sheets(data: bytes) -> SheetIterator:
    """Yield each sheet of an .ods file."""
    hidden_styles = set()
    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(CONTENT_PATH) as content:
        events = iterparse(content, ("start", "end"), tag=(SHEET_TAG, ROW_TAG, SHEET_STYLE_TAG), resolve_entities=False)
        for event, node in events:
            if node.tag == SHEET_STYLE_TAG and node.get(f"{TABLE_NAMESPACE}display") == "false":
                hidden_styles.add(node.getparent().get(f"{STYLE_NAMESPACE}name"))
            elif (event, node.tag) == ("start", SHEET_TAG):
                rows = _iter_rows(events)
                is_visible = node.get(f"{TABLE_NAMESPACE}style-name") not in hidden_styles
                yield Sheet(node.get(f"{TABLE_NAMESPACE}name"), is_visible, partial(_read_grid, rows))
                for _ in rows:  # Consume the rows if the caller skipped this sheet.
                    pass


def _iter_rows(events: Iterator[tuple[str, Any]]) -> Iterator[Any]:
    """Yield the row elements of the current sheet, and then remove each element from the tree to free memory."""
    for event, node in events:
        if (event, node.tag) == ("end", SHEET_TAG):
            return
        if (event, node.tag) == ("end", ROW_TAG):
            strip_elements(node, COMMENT_TAG, with_tail=False)
            strip_tags(node, HYPERLINK_TAG)  # odfdo would format a hyperlink as Markdown.
            yield node
            node.getparent().remove(node)


def _read_grid(rows: Iterator[Any], cell_counter: CellCounter) -> SheetGrid:
    """Expand the run-length encoded rows and cells. Trailing blank runs, which fill the sheet, are omitted."""
    grid, row_index = SheetGrid([]), 0
    for row in rows:
        cells: list[Any] = []
        column_index, row_repeats = 0, _get_count_attribute(row, "rows-repeated")
        for node in row:
            column_repeats = _get_count_attribute(node, "columns-repeated")
            if (value := _read_cell(node)) is not None:
                cell_counter.add_cells((column_index + column_repeats - len(cells)) * row_repeats)
                cells += [None] * (column_index - len(cells)) + [value] * column_repeats
            if _get_count_attribute(node, "rows-spanned") > 1:
                grid.merged_cells.append((row_index, column_index))
            column_index += column_repeats
        if cells:
            check_row_count(row_index + row_repeats - 1)
            grid.rows.extend([[]] * (row_index - len(grid.rows)) + [cells] * row_repeats)
        row_index += row_repeats
    return grid


def _get_count_attribute(node: Any, name: str) -> int:
    return max(int(node.get(f"{TABLE_NAMESPACE}number-{name}", 1)), 1)


def _read_cell(node: Any) -> Any:
    if not isinstance(cell := Element.from_tag(node), Cell):
        return None
    text = "".join(node.itertext())
    if node.get(f"{CALC_NAMESPACE}value-type") == "error":
        return build_formula_error(text)
    match value := cell.value:
        case datetime():
            return normalize_datetime(value)
        case int() | Decimal() if cell.type == "percentage":
            return apply_number_format(float(value), "0%")
        case int() | Decimal() if cell.type != "boolean":
            return apply_number_format(float(value), re.sub(r"\d", "0", text) if text[:1] == "0" else "")
    return value
