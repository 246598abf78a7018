"""Compressed content is inspected, or its file is rejected."""

import io
import itertools
import lzma
import zlib

import pypdf
import pytest

from app.rows.file_inspection.compression import iter_decompressed_rtf
from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.file_inspection.inspector import inspect_file
from app.rows.link_tokens import redact_tokens
from tests.support.documents import build_pdf, build_zip, save_to_bytes

TOKEN = "3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c"
TOKEN_URL = f"https://erp.example.com/my/orders/7?access_token={TOKEN}"
ORDINARY_URL = f"https://tracking.example.com/parcel/{TOKEN}"


def build_compressed_rtf(text):
    """Return `text` in lines of 7 literals. Each starts with a reference to the line break in the dictionary."""
    lines = (b"\x01\x0a\x80" + bytes(line) for line in itertools.batched(text.encode(), 7, strict=False))
    return bytes(8) + b"LZFu" + bytes(4) + b"".join(lines)


def build_revised_pdf(text):
    """Return a PDF that has `text` only in its first revision."""
    writer = pypdf.PdfWriter(io.BytesIO(build_pdf(text)), incremental=True)
    writer.pages[0]["/Contents"].set_data(b"BT ET")
    return save_to_bytes(writer.write)


def build_pdf_with_unlisted_stream(text):
    return build_pdf("Terms") + b"99 0 obj <</Filter/FlateDecode>> stream\n%b\nendstream" % zlib.compress(
        text.encode() * 9
    )


@pytest.mark.parametrize(
    "build_file",
    [
        build_compressed_rtf,
        build_revised_pdf,
        build_pdf_with_unlisted_stream,
        lambda text: zlib.compress(text.encode() * 9),
        lambda text: b"\xa3\x01" + zlib.compress(text.encode() * 9, wbits=-zlib.MAX_WBITS),
        lambda text: lzma.compress(text.encode(), lzma.FORMAT_ALONE),
    ],
    ids=["rtf", "pdf_revision", "pdf_stream", "zlib", "openpgp", "lzma"],
)
def test_compressed_file_is_rejected_only_if_it_has_a_token(build_file):
    with pytest.raises(TokenFoundError):
        inspect_file(build_file(f"{TOKEN_URL} "))
    ordinary_file = build_file(f"{ORDINARY_URL} ")
    assert inspect_file(ordinary_file) == ordinary_file


def test_rtf_example_of_the_specification_is_decompressed():
    content = bytes.fromhex(
        "2d0000002b0000004c5a4675f1c5c7a703000a007263706731323542320af32068656c090020627705b06c647d0a800fa0"
    )
    assert list(iter_decompressed_rtf(content)) == [b"{\\rtf1\\ansi\\ansicpg1252\\pard hello world}\r\n"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"PAR1\x15\x04\0PAR1", "Parquet"),
        (b"Obj\x01\x04", "Avro"),
        (b"\x8c\x0d\x04\x09\x03\x0a" + bytes(9), "encrypted"),
        (b"\x85\x01\x0c\x03" + bytes(8) + b"\x01", "encrypted"),
    ],
)
def test_undecodable_format_is_rejected(content, reason):
    for file in (content, build_zip(content)):
        with pytest.raises(UninspectableFileError, match=reason):
            inspect_file(file)


@pytest.mark.parametrize("content", [b"x^2 + y^2", b"PAR1;Paris", b"ORC;Orchard"])
def test_text_that_starts_like_a_signature_is_unchanged(content):
    assert inspect_file(content) == content


@pytest.mark.parametrize("url", [TOKEN_URL, f"https://erp.example.com/rate/{TOKEN}/5"])
def test_uppercase_link_is_redacted(url):
    assert redact_tokens(f"İ;{url.upper()}") == f"İ;{url.replace(TOKEN, 'HIDDEN').upper()}"
    assert redact_tokens(ORDINARY_URL.upper()) == ORDINARY_URL.upper()
