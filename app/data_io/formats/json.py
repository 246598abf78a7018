"""Reads and writes JSON: a list of records, with values in the same format as the read tools return."""

import json
import re
from pathlib import Path
from typing import Any

import orjson

from app import Json
from app.context.call_context import CallContext
from app.data_io.formats import base
from app.errors import InvalidInputError, truncate_repr
from app.queries.reading import FieldProjection

MAX_CONTAINERS = 2_000_000
WHITESPACE_PATTERN = re.compile(r"\s*")


class JsonWriter:
    """Writes records as a JSON array, with one record on each line."""

    def __init__(self, path: Path, ctx: CallContext, projection: FieldProjection) -> None:
        self.notes: list[str] = []
        self._file = path.open("wb")
        self._file.write(b"[")
        self._separator = b"\n"

    def write_records(self, records: list[Json]) -> None:
        """Append `records` to the array."""
        if records:
            self._file.write(self._separator + b",\n".join(map(orjson.dumps, records)))
            self._separator = b",\n"

    def close(self) -> None:
        """End the array and close the file."""
        self._file.write(b"\n]\n")
        self._file.close()


def parse_file(data: bytes | str, options: base.ReadOptions) -> base.ParsedContent:
    """Parse JSON or JSON Lines. Return a `SheetGrid` for a list of lists, and a `RecordTree` for objects."""
    documents = _parse_documents(base.decode_text(data, options))
    items = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    base.check_row_count(len(items))
    if items and all(isinstance(item, list) for item in items):
        return base.SheetGrid(items)
    for record_number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InvalidInputError(
                f"Record {record_number} is {truncate_repr(item)}. The JSON must be a list of objects."
            )
    return base.RecordTree(items)


def _parse_documents(text: str) -> list[Any]:
    """Parse a sequence of JSON documents that are separated by whitespace."""
    if text.count("[") + text.count("{") > MAX_CONTAINERS:
        raise InvalidInputError(f"An import may have at most {MAX_CONTAINERS:,} lists and objects. Split the file.")
    base.check_cell_count(text.count(","))
    decoder = json.JSONDecoder(object_pairs_hook=_build_object)
    documents, offset = [], len(text) - len(text.lstrip())
    try:
        while offset < len(text):
            document, end_offset = decoder.raw_decode(text, offset)
            documents.append(document)
            offset = whitespace.end() if (whitespace := WHITESPACE_PATTERN.match(text, end_offset)) else end_offset
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The JSON can't be read: {error}.") from None
    return documents


def _build_object(pairs: list[tuple[str, Any]]) -> Json:
    """Return `pairs` as a dict. Raise `ValueError` for a duplicate key."""
    json_object = dict(pairs)
    if len(json_object) < len(pairs):
        raise ValueError(f"an object has the same key twice, among {truncate_repr(list(json_object))}")
    return json_object
