"""Types, limits and text conversions that all file formats share."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any, Protocol

import orjson
from bs4.dammit import UnicodeDammit

from app import Json
from app.errors import InvalidInputError, truncate_repr

MAX_IMPORT_ROWS = 250_000
MAX_CELLS = 5_000_000

# XML forbids most control characters, and XML parsers normalize CR. XLSX and XML exports escape both as _xHHHH_.
XML_UNSAFE_PATTERN = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
XML_ESCAPE_PATTERN = re.compile("_x(00[015][0-9A-F]|FFF[EF])_")
XML_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
CODE_FENCE_PATTERN = re.compile(r"\s*```\w*\r?\n")


class RecordWriter(Protocol):
    """Writes records to a file in batches, and collects warnings for the caller in `notes`."""

    notes: list[str]

    def write_records(self, records: list[Json]) -> None:
        """Append `records` to the file."""

    def close(self) -> None:
        """Finish the document and close the file."""


@dataclass(frozen=True)
class ReadOptions:
    """The caller's `sheet` and `encoding`. A parser appends its warnings to `notes`."""

    sheet: str = ""
    encoding: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SheetGrid:
    """All rows of a sheet, including leading blank rows and the header."""

    rows: list[list[Any]]
    # The (row index, column index) of the top-left cell of each multi-row merged range. Only that cell has a value.
    merged_cells: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class RecordTree:
    """The nested records of a JSON or XML file."""

    records: list[Json]


@dataclass(frozen=True)
class Workbook:
    """The sheets of a spreadsheet file, by title."""

    grids: dict[str, SheetGrid]


@dataclass(frozen=True)
class CellError:
    """A placeholder for a cell that has no usable value, such as a failed formula."""

    message: str


ParsedContent = SheetGrid | Workbook | RecordTree


def decode_text(data: bytes | str, options: ReadOptions) -> str:
    """Decode `data` with `options.encoding` or a detected encoding. Raise `InvalidInputError` for binary data."""
    if isinstance(data, str):
        return _strip_bom_and_code_fence(data)
    explicit_encodings = [_normalize_encoding(options.encoding)] if options.encoding else []
    decoded = UnicodeDammit(data, known_definite_encodings=explicit_encodings, user_encodings=["utf-8", "cp1252"])
    text = _strip_bom_and_code_fence(decoded.unicode_markup or "")
    if "\0" in text or data.startswith(b"PK\x03\x04"):
        raise InvalidInputError("This is not a text file. Check `format`, or name the file's `encoding`.")
    if not explicit_encodings and not (decoded.original_encoding or "").startswith("utf"):
        options.notes.append(f"The file was read as {decoded.original_encoding}. If it is not, give `encoding`.")
    return text


def _normalize_encoding(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise InvalidInputError(
            f"Unknown encoding {truncate_repr(encoding)}. Use a name such as utf-8 or cp1250."
        ) from None


def _strip_bom_and_code_fence(text: str) -> str:
    """Remove a byte order mark, and the Markdown code fence in which agents often wrap a file's text."""
    text = text.removeprefix("\ufeff")
    opening_fence = CODE_FENCE_PATTERN.match(text)
    return text[opening_fence.end() :].rstrip().removesuffix("```") if opening_fence else text


def check_row_count(row_count: int) -> None:
    """Raise `InvalidInputError` if `row_count` exceeds `MAX_IMPORT_ROWS`."""
    if row_count > MAX_IMPORT_ROWS:
        raise InvalidInputError(f"An import may have at most {MAX_IMPORT_ROWS:,} rows. Split the file.")


def check_cell_count(cell_count: int, max_cells: int = MAX_CELLS) -> None:
    """Raise `InvalidInputError` if `cell_count` exceeds `max_cells`."""
    if cell_count > max_cells:
        raise InvalidInputError(
            f"A file in this format may have at most {max_cells:,} cells, blanks included. Split it."
        )


def format_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def format_number(number: float) -> str:
    """Format `number`, padding three decimals to four. In many locales, 1.234 would be parsed as 1234."""
    text = repr(number)
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text


def escape_xml(text: str) -> str:
    """Escape markup characters as entities, and control characters as _xHHHH_."""
    return XML_UNSAFE_PATTERN.sub(lambda match: XML_ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_", text)


def unescape_xml(text: str) -> str:
    """Decode the _xHHHH_ sequences in text that an XML parser returned."""
    return XML_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), text)
