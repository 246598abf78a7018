"""Unpacks archives, documents and emails. A format is detected from the content, never from a name or a MIME type."""

import bz2
import email
import email.header
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from app.rows.file_inspection.compression import inflate_stream, iter_decompressed_rtf
from app.rows.file_inspection.errors import EncryptedFileError, UninspectableFileError
from app.rows.link_tokens import decode_base64_block
from app.utils.units import MIB

type Unpacker = Callable[[bytes], Iterator[bytes]]

MAX_MEMBER_BYTES = 256 * MIB
ZIP_ENCRYPTED_FLAG = 0x1
MAX_PDF_HEADER_OFFSET = 1024
MIME_HEADER_PATTERN = re.compile(rb"\ncontent-transfer-encoding:|=\?[\w-]+\?[bq]\?", re.IGNORECASE)
# The line breaks in a base64 block, as plain text, XML or JSON writes them.
BASE64_BREAK = rb"(?:(?:&#13;|&#x[dD];|\\r|\r)?(?:&#10;|&#x[aA];|\\n|\n)[ \t]*+)"
BASE64_BREAK_PATTERN = re.compile(BASE64_BREAK + rb"|\\")
BASE64_DIGITS = rb"(?:[A-Za-z0-9+/]++|\\/)++"
BASE64_BLOCK_PATTERN = re.compile(
    rb"(?<![A-Za-z0-9+/\\])(?![0-9a-fA-F]{60})(?=[A-Za-z0-9+/\\]{60})%b(?:%b%b)*+"
    % (BASE64_DIGITS, BASE64_BREAK, BASE64_DIGITS)
)
# A zlib header, or an OpenPGP packet that is compressed with Deflate or zlib. Other data can start the same way.
DEFLATE_HEADER_PATTERN = re.compile(rb"(?:\xa3\x02)?\x78[\x01\x5e\x9c\xda]|\xa3\x01")
UNSUPPORTED_SIGNATURES = {
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "Cabinet": rb"MSCF\0{4}",
    "LZ4": rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18",
    "lzip": rb"LZIP\x01",
    "LZO": rb"\x89LZO\0",
    "LHA": rb"..-lh[0-7]-",
    "Unix compress": rb"\x1f\x9d[\x8c-\x90]",
    "Snappy": rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0",
    "XAR": rb"xar!\0",
    "StuffIt": rb"StuffIt[ !]|SIT!\0",
    "winmail.dat": rb"\x78\x9f\x3e\x22",
    "Outlook data file": rb"!BDN.{4}S[MO]",
    "Parquet": rb"PAR[1E].*PAR[1E]\Z",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC.*\x03ORC.\Z",
    "Arrow": rb"ARROW1\0\0",
    "HDF5": rb"\x89HDF\r\n",
    "PostgreSQL dump": rb"PGDMP\x01",
    "OpenPGP with bzip2": rb"\xa3\x03BZh",
}
ENCRYPTED_SIGNATURES = (
    rb"(?:[\x84\xc1].|[\x85\xc1]..)\x03.{8}[\x01\x02\x10\x12\x19]",  # OpenPGP, public key.
    rb"[\x8c\xc3][\x04-\x50](?:\x04|\x05|\x06.)[\x02-\x0d].{0,2}[\0\x01\x03][\x02\x08-\x0b]",  # OpenPGP, symmetric.
    rb"\x30.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01(?:\x07\x03|\x09\x10\x01\x17)",  # S/MIME.
    rb"age-encryption\.org/v1\n",
    rb"Salted__",  # OpenSSL.
)


def select_unpacker(content: bytes) -> Unpacker | None:
    """Return the function that unpacks `content`, or None if `content` is not a binary container."""
    for signature, unpacker in UNPACKERS_BY_SIGNATURE.items():
        if signature.match(content):
            return unpacker
    return _iter_zip_members if zipfile.is_zipfile(io.BytesIO(content)) else None


def iter_embedded_files(content: bytes) -> Iterator[bytes]:
    """Yield the files that are embedded in `content`: MIME parts, base64, Deflate, and a PDF in an envelope."""
    if DEFLATE_HEADER_PATTERN.match(content):
        yield _inflate_content(content)
    if MIME_HEADER_PATTERN.search(content):
        yield from _iter_mime_parts(content)
    for block in BASE64_BLOCK_PATTERN.finditer(content):
        yield decode_base64_block(BASE64_BREAK_PATTERN.sub(b"", block[0]).decode())
    start = content.find(b"%PDF-", 0, None if b"\0" in content else MAX_PDF_HEADER_OFFSET)
    if 0 < start < content.rfind(b"%%EOF"):
        yield content[start:]


def has_embedded_files(content: bytes) -> bool:
    """Return whether `iter_embedded_files` may yield a file, without parsing `content`."""
    if b"%PDF-" in content or DEFLATE_HEADER_PATTERN.match(content):
        return True
    return any(pattern.search(content) for pattern in (MIME_HEADER_PATTERN, BASE64_BLOCK_PATTERN))


def _inflate_content(content: bytes) -> bytes:
    if content.startswith(b"\xa3\x01"):
        return inflate_stream(content, 2, -zlib.MAX_WBITS)
    return inflate_stream(content, content.index(b"\x78"))


def _iter_mime_parts(content: bytes) -> Iterator[bytes]:
    """Yield the decoded headers and the decoded body of each part of an email."""
    for part in email.message_from_bytes(content).walk():
        for value in part.values():
            if "=?" in str(value):
                words = (word for word, _ in email.header.decode_header(value))
                yield b"".join(word if isinstance(word, bytes) else word.encode() for word in words)
        if part.keys() and isinstance(payload := part.get_payload(decode=True), bytes):
            yield payload


def _iter_zip_members(content: bytes) -> Iterator[bytes]:
    """Yield the members of a zip archive, which may be an Office or OpenDocument file."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            if member.flag_bits & ZIP_ENCRYPTED_FLAG:
                raise EncryptedFileError
            with archive.open(member) as stream:
                member_content = _read_member(stream)
            if member.filename == "META-INF/manifest.xml" and b":encryption-data" in member_content:
                raise EncryptedFileError
            yield member_content


def _iter_tar_members(content: bytes) -> Iterator[bytes]:
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        yield from (_read_member(archive.extractfile(member)) for member in archive if member.isfile())


def _iter_decompressed(open_stream: Callable[[io.BytesIO], Any], content: bytes) -> Iterator[bytes]:
    with open_stream(io.BytesIO(content)) as stream:
        yield _read_member(stream)


def _open_zstd(file: io.BytesIO) -> Any:
    from compression import zstd  # Some Python builds omit this module.

    return zstd.open(file)


def _iter_pdf_contents(content: bytes) -> Iterator[bytes]:
    from app.rows.file_inspection.pdf import iter_pdf_contents  # pypdf is slow to import.

    return iter_pdf_contents(content)


def _iter_compound_file_contents(content: bytes) -> Iterator[bytes]:
    from app.rows.file_inspection.compound_file import iter_compound_file_contents  # xlrd is slow to import.

    return iter_compound_file_contents(content)


def _reject_unsupported_format(format_name: str, _content: bytes) -> Iterator[bytes]:
    raise UninspectableFileError(f"is or contains compressed data in an unsupported format ({format_name})")


def _reject_encrypted_file(_content: bytes) -> Iterator[bytes]:
    raise EncryptedFileError


def _read_member(stream: Any) -> bytes:
    """Return the content of `stream`. The size that an archive declares is not trusted."""
    buffer = io.BytesIO()
    while chunk := stream.read(MIB):
        buffer.write(chunk)
        if buffer.tell() > MAX_MEMBER_BYTES:
            raise UninspectableFileError(f"contains a file of over {MAX_MEMBER_BYTES // MIB} MiB")
    return buffer.getvalue()


UNPACKERS_BY_SIGNATURE: dict[re.Pattern[bytes], Unpacker] = {
    re.compile(rb".{257}ustar(?:\0|  \0)", re.DOTALL): _iter_tar_members,
    re.compile(rb"PK\x03\x04.{26}", re.DOTALL): _iter_zip_members,
    re.compile(rb"%PDF"): _iter_pdf_contents,
    re.compile(rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"): _iter_compound_file_contents,
    re.compile(rb"\x1f\x8b\x08[\0-\x1f]"): partial(_iter_decompressed, gzip.open),
    re.compile(rb"BZh[1-9]1AY&SY"): partial(_iter_decompressed, bz2.open),
    re.compile(rb"\xfd7zXZ\0|\x5d\0\0..\xff{8}", re.DOTALL): partial(_iter_decompressed, lzma.open),
    re.compile(rb"\x28\xb5\x2f\xfd"): partial(_iter_decompressed, _open_zstd),
    re.compile(rb".{3}\0.{4}LZFu", re.DOTALL): iter_decompressed_rtf,
    re.compile(b"|".join(ENCRYPTED_SIGNATURES), re.DOTALL): _reject_encrypted_file,
    **{
        re.compile(signature, re.DOTALL): partial(_reject_unsupported_format, format_name)
        for format_name, signature in UNSUPPORTED_SIGNATURES.items()
    },
}
