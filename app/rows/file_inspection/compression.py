"""Decompresses the formats that have no reader in the standard library: Deflate streams and Outlook's RTF."""

import zlib
from collections.abc import Iterator
from contextlib import suppress

CHUNK_BYTES = 16 * 1024
RTF_HEADER_BYTES = 16
RTF_WINDOW_BYTES = 4096
RTF_MIN_MATCH_LENGTH = 2
# The initial content of the window, from the specification MS-OXRTFCP.
RTF_DICTIONARY = (
    rb"{\rtf1\ansi\mac\deff0\deftab720{\fonttbl;}{\f0\fnil \froman \fswiss \fmodern \fscript \fdecor MS Sans Serif"
    rb"SymbolArialTimes New RomanCourier{\colortbl\red0\green0\blue0"
    + b"\r\n"
    + rb"\par \pard\plain\f0\fs20\b\i\u\tab\tx"
)


def inflate_stream(content: bytes, start: int, window_bits: int = zlib.MAX_WBITS) -> bytes:
    """Return the data of the Deflate stream at the index `start`, up to its end or its first invalid chunk."""
    decompressor, chunks = zlib.decompressobj(window_bits), []
    with suppress(zlib.error):
        for index in range(start, len(content), CHUNK_BYTES):
            chunks.append(decompressor.decompress(content[index : index + CHUNK_BYTES]))
            if decompressor.eof:
                break
    return b"".join(chunks)


def iter_decompressed_rtf(content: bytes) -> Iterator[bytes]:
    """Yield the RTF of `content`, which is the compressed body of an Outlook message."""
    output = bytearray(RTF_WINDOW_BYTES) + RTF_DICTIONARY
    start = len(output)
    data = iter(content[RTF_HEADER_BYTES:])
    for flags in data:
        for bit, byte in zip(range(8), data, strict=False):
            if not flags >> bit & 1:
                output.append(byte)
                continue
            offset, length = divmod(byte << 8 | next(data, 0), 16)
            if distance := (len(output) - offset) % RTF_WINDOW_BYTES:  # A distance of 0 marks the end.
                for _ in range(length + RTF_MIN_MATCH_LENGTH):
                    output.append(output[-distance])
    yield bytes(output[start:])
