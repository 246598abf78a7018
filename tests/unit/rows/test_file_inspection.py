"""Inspection of files for the tokens in Odoo's URLs."""

import asyncio
import base64
import gzip
import random

import pytest

from app.policy import Policy
from app.rows import file_redaction
from app.rows.file_inspection import containers, inspector
from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.file_inspection.inspector import inspect_file
from app.rows.file_redaction import InspectionLimits, inspect_within_limits
from app.rows.redaction import UnredactedValue, redact_output
from app.utils.admission import AdmissionQueue, MemoryReservation
from app.utils.units import GIB, MIB
from tests.support.documents import FILE_BUILDERS, build_email, build_pdf, build_tar, build_zip

TOKEN = "3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c"
TOKEN_URL = f"https://erp.example.com/my/orders/7?a=b&access_token={TOKEN}"
ORDINARY_URL = f"https://tracking.example.com/parcel/{TOKEN}?a=b&c=d"


def inspect_in_subprocess(content, queue=None):
    return asyncio.run(inspect_within_limits(MemoryReservation(queue or AdmissionQueue(GIB)), content))


def build_encrypted_zip():
    archive = bytearray(build_zip("text"))
    archive[archive.index(b"PK\1\2") + 8] |= 1
    return bytes(archive)


@pytest.mark.parametrize("file_kind", FILE_BUILDERS)
def test_file_is_rejected_only_if_it_has_a_token(file_kind):
    with pytest.raises(TokenFoundError):
        inspect_file(FILE_BUILDERS[file_kind](TOKEN_URL))
    ordinary_file = FILE_BUILDERS[file_kind](ORDINARY_URL)
    assert inspect_file(ordinary_file) == ordinary_file


@pytest.mark.parametrize("seed", range(20))
def test_token_is_found_in_any_nesting_of_containers(seed):
    generator = random.Random(seed)
    build_file = generator.choice(list(FILE_BUILDERS.values()))
    token_file, ordinary_file = build_file(TOKEN_URL), build_file(ORDINARY_URL)
    for wrap_file in generator.choices([build_zip, build_tar, build_email, gzip.compress, base64.encodebytes], k=4):
        token_file, ordinary_file = wrap_file(token_file), wrap_file(ordinary_file)
    with pytest.raises(TokenFoundError):
        inspect_file(token_file)
    assert inspect_file(ordinary_file) == ordinary_file


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_plain_text_is_redacted_in_place(encoding):
    text = f"Café;{TOKEN_URL};à\r\n"
    assert inspect_file(text.encode(encoding)) == text.replace(TOKEN, "HIDDEN").encode(encoding)


def test_token_is_found_across_two_windows():
    with pytest.raises(TokenFoundError):
        inspect_file(bytes(inspector.WINDOW_BYTES - 45) + TOKEN_URL.encode())


@pytest.mark.parametrize(
    "content", [b"", b"%PDF", b"%PDF-1.4 1 0 obj", b"\x89PNG" + random.Random(1).randbytes(99_999)]
)
def test_file_without_encoded_content_is_unchanged(content):
    assert inspect_file(content) == content


@pytest.mark.parametrize(
    ("build_file", "reason"),
    [
        (build_encrypted_zip, "is encrypted"),
        (lambda: build_zip("<manifest:encryption-data/>", "META-INF/manifest.xml"), "is encrypted"),
        (lambda: build_pdf(edit=lambda pdf: pdf.encrypt("password", algorithm="AES-128")), "is encrypted"),
        (lambda: build_zip(b"7z\xbc\xaf\x27\x1c\0"), "unsupported format"),
    ],
)
def test_undecodable_file_is_rejected(build_file, reason):
    with pytest.raises(UninspectableFileError, match=reason):
        inspect_file(build_file())


def test_nesting_depth_is_limited():
    content = b"text"
    for _ in range(inspector.MAX_NESTING_DEPTH):
        content = build_zip(content)
    assert inspect_file(content) == content
    with pytest.raises(UninspectableFileError, match="nested"):
        inspect_file(build_zip(content))


@pytest.mark.parametrize(("module", "limit"), [(containers, "MAX_MEMBER_BYTES"), (inspector, "MAX_UNPACKED_BYTES")])
def test_unpacked_size_is_limited(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1000)
    assert inspect_file(build_zip(bytes(1000)))
    with pytest.raises(UninspectableFileError, match="over"):
        inspect_file(build_zip(bytes(1001)))


def test_subprocess_reports_each_outcome():
    large_text = f"{'text ' * 60_000}{TOKEN_URL}"
    assert inspect_in_subprocess(large_text.encode()) == large_text.replace(TOKEN, "HIDDEN").encode()
    with pytest.raises(TokenFoundError):
        inspect_in_subprocess(build_zip(TOKEN_URL))
    with pytest.raises(UninspectableFileError, match="corrupt"):
        inspect_in_subprocess(build_zip(TOKEN_URL)[:-30])


def test_only_a_file_that_exceeds_the_small_limits_reserves_memory(monkeypatch):
    content, queue = build_zip("text"), AdmissionQueue(GIB)
    monkeypatch.setattr(file_redaction, "SMALL_LIMITS", InspectionLimits(128 * MIB, 50))
    assert inspect_in_subprocess(content, queue) == content
    assert queue.free_bytes == GIB
    monkeypatch.setattr(file_redaction, "SMALL_LIMITS", InspectionLimits(128 * MIB, 0))
    assert inspect_in_subprocess(content, queue) == content
    assert queue.free_bytes < GIB - file_redaction.LARGE_LIMITS.memory_bytes


@pytest.mark.parametrize("limits", [InspectionLimits(48 * MIB, 50), InspectionLimits(GIB, 0)])
def test_file_that_exceeds_all_limits_is_rejected(monkeypatch, limits):
    monkeypatch.setattr(file_redaction, "SMALL_LIMITS", limits)
    monkeypatch.setattr(file_redaction, "LARGE_LIMITS", limits)
    with pytest.raises(UninspectableFileError, match="needs over"):
        inspect_in_subprocess(gzip.compress(bytes(64 * MIB), 1))


def test_short_file_in_method_result_is_withheld_if_it_may_have_a_token():
    contents = [TOKEN_URL.encode(), build_zip(TOKEN_URL), ORDINARY_URL.encode()]
    encoded_files = [base64.b64encode(content).decode() for content in contents]
    output = redact_output(Policy(), UnredactedValue("res.partner", encoded_files))
    assert output == [f"{len(contents[0])} bytes", f"{len(contents[1])} bytes", encoded_files[2]]
