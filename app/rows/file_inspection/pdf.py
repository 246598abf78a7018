"""Extracts the strings, streams and page texts of a PDF."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError, PdfReadError, PyPdfError
from pypdf.generic import ByteStringObject, IndirectObject, StreamObject, TextStringObject

from app.rows.file_inspection.compression import inflate_stream
from app.rows.file_inspection.errors import EncryptedFileError

# The end of a revision. The first trailer of a linearized PDF has the offset 0, and ends no revision.
REVISION_END_PATTERN = re.compile(rb"startxref\s+0*[1-9]\d*\s+%%EOF")
STREAM_START_PATTERN = re.compile(rb">>\s*stream\r?\n")
IMAGE_PATTERN = re.compile(rb"/Subtype\s*/Image")


def iter_pdf_contents(content: bytes) -> Iterator[bytes]:
    """Yield the strings, streams and page texts of every revision, and each Flate stream that no revision lists."""
    seen_digests: set[bytes] = set()
    try:
        yield from _iter_revision_contents(content, seen_digests)
    except FileNotDecryptedError:
        raise EncryptedFileError from None
    except PdfReadError:
        if b"stream" in content:  # A corrupt file without streams has no compressed content.
            raise
    for revision_end in list(REVISION_END_PATTERN.finditer(content))[:-1]:
        with suppress(PyPdfError, AttributeError, LookupError, TypeError, ValueError):  # It may end an embedded PDF.
            yield from _iter_revision_contents(content[: revision_end.end()], seen_digests)
    yield from _skip_seen_contents(_iter_flate_streams(content), seen_digests)


def _iter_revision_contents(content: bytes, seen_digests: set[bytes]) -> Iterator[bytes]:
    """Yield the strings and streams that are not in `seen_digests`, and if there are any, the text of all pages."""
    reader = PdfReader(io.BytesIO(content))  # This decrypts a PDF that opens without a password.
    seen_count = len(seen_digests)
    for reference in _list_references(reader):
        yield from _skip_seen_contents(_iter_object_contents(reader.get_object(reference)), seen_digests)
    if len(seen_digests) > seen_count:
        # The pages are joined, because a URL can continue on the next page.
        yield "\n".join(_extract_text(reader, page).strip() for page in reader.pages).encode(errors="replace")


def _skip_seen_contents(contents: Iterator[bytes], seen_digests: set[bytes]) -> Iterator[bytes]:
    for content in contents:
        if (digest := hashlib.sha256(content).digest()) not in seen_digests:
            seen_digests.add(digest)
            yield content


def _iter_flate_streams(content: bytes) -> Iterator[bytes]:
    """Yield the data of each Flate stream that is not an image, without using a cross-reference table."""
    previous_start = 0
    for stream in STREAM_START_PATTERN.finditer(content):
        object_start = max(previous_start, content.rfind(b"obj", previous_start, stream.start()))
        if not IMAGE_PATTERN.search(content, object_start, stream.start()):
            yield inflate_stream(content, stream.end())
        previous_start = stream.end()


def _extract_text(reader: PdfReader, page: PageObject) -> str:
    """Return the text of `page`, ignoring glyph widths if pypdf rejects them, as in Odoo's sample quotation headers."""
    try:
        return page.extract_text()
    except ValueError:
        for reference in _list_references(reader):
            _delete_glyph_widths(reader.get_object(reference))
        return page.extract_text()


def _delete_glyph_widths(pdf_object: object) -> None:
    if isinstance(pdf_object, dict) and "/CIDSystemInfo" in pdf_object:
        pdf_object.pop("/W", None)
    if isinstance(pdf_object, dict | list):
        for item in pdf_object.values() if isinstance(pdf_object, dict) else pdf_object:
            _delete_glyph_widths(item)


def _list_references(reader: PdfReader) -> list[IndirectObject]:
    """Return a reference to every object, including those that no page uses."""
    references = [IndirectObject(number, 0, reader) for number in reader.xref_objStm]
    for generation, offsets in reader.xref.items():
        references += [IndirectObject(number, generation, reader) for number in offsets if number]
    return references


def _iter_object_contents(pdf_object: object) -> Iterator[bytes]:
    """Yield the strings and the decoded stream of `pdf_object`. References and images are skipped."""
    if isinstance(pdf_object, StreamObject) and pdf_object.get("/Subtype") != "/Image":
        yield pdf_object.get_data()
    match pdf_object:
        case TextStringObject():
            yield str(pdf_object).encode(errors="replace")
        case ByteStringObject():
            yield bytes(pdf_object)
        case dict() | list():
            for item in pdf_object.values() if isinstance(pdf_object, dict) else pdf_object:
                yield from _iter_object_contents(item)
