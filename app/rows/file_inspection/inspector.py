"""Searches a file and the files nested in it for tokens."""

import hashlib
from collections.abc import Iterator

from app.rows.file_inspection.containers import has_embedded_files, iter_embedded_files, select_unpacker
from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.link_tokens import find_token_spans, redact_url_tokens
from app.utils.units import GIB, MIB

MAX_NESTING_DEPTH = 10
MAX_UNPACKED_BYTES = GIB
WINDOW_BYTES = 2 * MIB
WINDOW_OVERLAP_BYTES = 64 * 1024  # Exceeds the length of a URL, including any markup that interrupts it.


def inspect_file(content: bytes) -> bytes:
    """Return `content`, with its tokens redacted if it is plain text.

    Raise `TokenFoundError` for a token in any other file, since a replacement could corrupt that file, and a PDF may
    repeat its link as a QR code. Raise `UninspectableFileError` if part of the file can't be decoded.
    """
    has_token = has_literal_token(content)
    if has_token and (b"\0" in content or select_unpacker(content)):
        raise TokenFoundError
    _NestedFileInspector().inspect_members(content, depth=1)
    # Latin-1 maps each byte to one character, so the text is unchanged in any encoding that extends ASCII.
    return redact_url_tokens(content.decode("latin-1")).encode("latin-1") if has_token else content


def has_nested_files(content: bytes) -> bool:
    """Return whether `inspect_file` needs a parser for `content`."""
    return select_unpacker(content) is not None or has_embedded_files(content)


def has_literal_token(content: bytes) -> bool:
    """Return whether `content` itself, as opposed to a file nested in it, contains a token."""
    return any(map(find_token_spans, _iter_text_windows(content)))


class _NestedFileInspector:
    """Inspects the files that are nested in one file, within `MAX_NESTING_DEPTH` and `MAX_UNPACKED_BYTES`."""

    def __init__(self) -> None:
        self._unpacked_bytes = 0
        self._seen_digests: set[bytes] = set()

    def inspect_members(self, content: bytes, depth: int) -> None:
        """Raise if a file that is nested in `content` has a token. `depth` is the nesting depth of those files."""
        for member in (select_unpacker(content) or iter_embedded_files)(content):
            self._count_member(member, depth)
            digest = hashlib.sha256(member).digest()
            if digest not in self._seen_digests:
                self._seen_digests.add(digest)
                if has_literal_token(member):
                    raise TokenFoundError
                self.inspect_members(member, depth + 1)

    def _count_member(self, member: bytes, depth: int) -> None:
        self._unpacked_bytes += len(member)
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise UninspectableFileError(f"unpacks to over {MAX_UNPACKED_BYTES // GIB} GiB")
        if depth > MAX_NESTING_DEPTH:
            raise UninspectableFileError(f"has files nested over {MAX_NESTING_DEPTH} levels deep")


def _iter_text_windows(content: bytes) -> Iterator[str]:
    """Yield `content` as overlapping texts. NUL bytes are removed, which decodes a URL in UTF-16 or UTF-32."""
    for start in range(0, len(content), WINDOW_BYTES):
        yield content[start : start + WINDOW_BYTES + WINDOW_OVERLAP_BYTES].replace(b"\0", b"").decode("latin-1")
