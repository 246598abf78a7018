"""Searches a decoded view of a text, and maps each match back to its span in the original text."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

type Span = tuple[int, int]

# Percent-encoding and HTML entities at any depth, the escapes of JSON, RTF and PDF, and a quoted-printable "=".
ESCAPE_PATTERN = re.compile(
    r"%(?:25)*(?P<percent>[2-7][0-9A-Fa-f])"
    r"|&(?:amp;)*(?P<entity>#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[a-z]{2,8});"
    r"|\\{1,4}(?:(?:u00|x|')(?P<hex>[2-7][0-9A-Fa-f])|(?P<octal>[01][0-7]{2})|(?P<literal>/))"
    r"|=3D"
)
# Text that can interrupt a URL: a tag, a line break, a quoted-printable soft line break, or the start of an RTF run.
SEPARATOR_PATTERN = re.compile(
    r"<(?![a-z]+://)[^<>]*+>|\r?\n[ \t]*+|=(?<!token=)(?<!hash=)\r?\n|\}\{(?:\\[a-z]+-?[0-9]* ?|\r?\n)++"
)
URL_DELIMITER_PATTERN = re.compile(r"""[\s"'<>]""")


class TextView(NamedTuple):
    """A transformation that replaces each match of `pattern` with `replacement`."""

    pattern: re.Pattern[str]
    replacement: Callable[[re.Match[str]], str] | str

    def find_spans(self, text: str, search: Callable[[str], Iterable[Span]]) -> list[Span]:
        """Apply `search` to the view of `text`, and return the matches as sorted, disjoint spans of `text`."""
        spans = merge_spans(search(self.pattern.sub(self.replacement, text)))
        # The last character is mapped instead of the end, so that a span excludes a separator that follows it.
        characters = self._map_indexes(text, (index for start, end in spans for index in (start, end - 1)))
        return [(first[0], last[1]) for first, last in zip(characters, characters, strict=True)]

    def _map_indexes(self, text: str, indexes: Iterable[int]) -> Iterator[Span]:
        """Yield the span of `text` that produced the view's character at each of the ascending `indexes`."""
        matches, offset = self.pattern.finditer(text), 0
        match = None
        for index in indexes:
            while (match := match or next(matches, None)) and match.start() <= index + offset:
                length = len(self.replacement if isinstance(self.replacement, str) else self.replacement(match))
                if index + offset < match.start() + length:
                    yield match.span()
                    break
                offset += len(match[0]) - length
                match = None
            else:
                yield index + offset, index + offset + 1


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return `spans` in ascending order, with overlapping spans merged."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _decode_escape(match: re.Match[str]) -> str:
    """Return the character that `match` encodes. An encoded delimiter doesn't end a URL, so it becomes "+"."""
    if digits := match["percent"] or match["hex"]:
        character = chr(int(digits, 16))
    elif match["entity"]:
        character = html.unescape(f"&{match['entity']};")
    elif match["octal"]:
        character = chr(int(match["octal"], 8))
    else:
        character = match["literal"] or "="
    return URL_DELIMITER_PATTERN.sub("+", character)


UNESCAPED_VIEW = TextView(ESCAPE_PATTERN, _decode_escape)
JOINED_VIEW = TextView(SEPARATOR_PATTERN, "")
