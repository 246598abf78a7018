"""The supported file formats. Each format has a `RecordWriter` class and a `parse_file` function."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from app.context.call_context import CallContext
from app.data_io.formats import csv, excel, json, workbook, xml
from app.data_io.formats.base import ParsedContent, ReadOptions, RecordWriter
from app.queries.reading import FieldProjection


class FileFormat(NamedTuple):
    """A file format's writer, parser and metadata."""

    suffix: str
    mime_type: str
    create_writer: Callable[[Path, CallContext, FieldProjection], RecordWriter]
    parse_file: Callable[[bytes | str, ReadOptions], ParsedContent]
    memory_factor: int  # The worst-case ratio of the memory that parsing uses to the file's size.
    is_text: bool = True


FORMATS = {
    "csv": FileFormat("csv", "text/csv", csv.CsvWriter, csv.parse_file, 60),
    "excel": FileFormat("xlsx", excel.MIME_TYPE, excel.ExcelWriter, workbook.parse_file, 300, is_text=False),
    "json": FileFormat("json", "application/json", json.JsonWriter, json.parse_file, 30),
    "xml": FileFormat("xml", "application/xml", xml.XmlWriter, xml.parse_file, 40),
}
