"""A file is rejected if its format is known but can't be unpacked. An unknown format is searched as it is."""

import asyncio

import pytest

from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.file_inspection.inspector import inspect_file
from app.rows.file_redaction import inspect_within_limits
from app.utils.admission import AdmissionQueue, MemoryReservation
from app.utils.units import GIB
from tests.support.documents import build_compound_file, build_pdf

TOKEN_URL = b"https://erp.example.com/my/orders/7?access_token=3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c"


def test_rar_archive_is_rejected():
    with pytest.raises(UninspectableFileError, match="unsupported format"):
        inspect_file(b"Rar!\x1a\x07\0")


@pytest.mark.parametrize(
    ("stream_name", "content"),
    [("EncryptedPackage", b"\x01"), ("EncryptedSummary", b"\x01"), ("WordDocument", bytes(11) + b"\x01")],
    ids=["docx", "ppt", "doc"],
)
def test_password_protected_office_file_is_rejected(stream_name, content):
    with pytest.raises(UninspectableFileError, match="encrypted"):
        inspect_file(build_compound_file(stream_name, content))


def test_truncated_pdf_is_rejected():
    content = build_pdf("Terms").partition(b"endstream")[0]

    with pytest.raises(UninspectableFileError, match="corrupt"):
        asyncio.run(inspect_within_limits(MemoryReservation(AdmissionQueue(GIB)), content))


def test_unknown_binary_format_is_searched_without_unpacking():
    with pytest.raises(TokenFoundError):
        inspect_file(b"PAR1\0" + TOKEN_URL)
    assert inspect_file(b"PAR1\0Terms") == b"PAR1\0Terms"
