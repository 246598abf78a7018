"""Extracts the streams of an OLE compound file: an .xls, .doc, .ppt or .msg file, or an encrypted Office file."""

import io
from collections.abc import Iterator
from typing import Any

import xlrd

from app.rows.file_inspection.errors import EncryptedFileError

STREAM_ENTRY_TYPE = 2
ENCRYPTION_STREAM_NAMES = ("EncryptedPackage", "EncryptedSummary")
WORKBOOK_STREAM_NAMES = ("Workbook", "Book")
WORD_FLAGS_OFFSET = 11
WORD_ENCRYPTED_FLAG = 0x1


def iter_compound_file_contents(content: bytes) -> Iterator[bytes]:
    """Yield each stream of a compound file, and the text cells of a workbook."""
    document = xlrd.compdoc.CompDoc(content, logfile=io.StringIO(), ignore_workbook_corruption=True)
    for path in _iter_stream_paths(document, document.dirlist[0]):
        stream = bytes(document.get_named_stream(path))
        if _is_encrypted(path, stream):
            raise EncryptedFileError
        yield stream
        if path in WORKBOOK_STREAM_NAMES:
            yield from _iter_sheet_texts(stream)


def _iter_stream_paths(document: Any, storage: Any) -> Iterator[str]:
    for entry in (document.dirlist[index] for index in storage.children):
        if entry.etype == STREAM_ENTRY_TYPE:
            yield entry.name
        else:
            yield from (f"{entry.name}/{path}" for path in _iter_stream_paths(document, entry))


def _is_encrypted(path: str, stream: bytes) -> bool:
    if path == "WordDocument":
        return bool(stream[WORD_FLAGS_OFFSET] & WORD_ENCRYPTED_FLAG)
    return path in ENCRYPTION_STREAM_NAMES


def _iter_sheet_texts(stream: bytes) -> Iterator[bytes]:
    """Yield the text cells of each sheet. In `stream` itself, a record header can interrupt a cell's text."""
    with xlrd.open_workbook(file_contents=stream, on_demand=True, ragged_rows=True, logfile=io.StringIO()) as workbook:
        for sheet in workbook:
            texts = (cell.value for row in sheet.get_rows() for cell in row if isinstance(cell.value, str))
            yield " ".join(texts).encode(errors="replace")
            workbook.unload_sheet(sheet.name)
