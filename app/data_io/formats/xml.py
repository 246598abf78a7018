"""Reads and writes XML: one element for each record, with a child element for each field."""

import io
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import quoteattr

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from app import Json
from app.context.call_context import CallContext
from app.data_io.formats import base
from app.errors import InvalidInputError
from app.queries.reading import FieldProjection
from app.schema.fields import X2MANY_TYPES
from app.values.references import ID_PATTERN, ExternalId

MAX_NESTING_DEPTH = 20
MAX_CELLS = 2_000_000  # Lower than `base.MAX_CELLS`, since an element uses three times the memory of a cell.


class XmlWriter:
    """Writes records as `<record>` elements of a `<records>` root."""

    def __init__(self, path: Path, ctx: CallContext, projection: FieldProjection) -> None:
        self.notes: list[str] = []
        self._projection = projection
        self._file = path.open("w", encoding="utf-8", newline="")
        self._file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<records model="{projection.model.name}">\n')

    def write_records(self, records: list[Json]) -> None:
        """Append one element for each of `records`."""
        elements = (f"<record>{_format_fields(self._projection, record)}</record>\n" for record in records)
        self._file.write("".join(elements))

    def close(self) -> None:
        """End the root element and close the file."""
        self._file.write("</records>\n")
        self._file.close()


def _format_fields(projection: FieldProjection, record: Json) -> str:
    if not projection.has_record_ids:
        return _format_query_row(record)
    elements = [f"<id>{record['id']}</id>"]
    for name, field in projection.fields.items():
        value, nested = record.get(name), projection.nested.get(name)
        if name == "id":
            continue
        if value is None:
            elements.append(f"<{name}/>")
        elif field.type == "many2one":
            element = f"<{name}>{_format_fields(nested, value)}</{name}>" if nested else _format_reference(name, value)
            elements.append(element)
        elif field.type in X2MANY_TYPES:
            lines = (
                f"<record>{_format_fields(nested, line)}</record>" if nested else _format_reference("record", line)
                for line in value
            )
            elements.append(f"<{name}>{''.join(lines)}</{name}>")
        else:
            elements.append(f"<{name}>{_format_value(value)}</{name}>")
    return "".join(elements)


def _format_query_row(row: Json) -> str:
    """Format `row` as `<field name="...">` elements, since a query's column name may not be a valid tag."""
    texts = {name: "" if value is None else _format_value(value) for name, value in row.items()}
    return "".join(f"<field name={quoteattr(name)}>{text}</field>" for name, text in texts.items())


def _format_value(value: Any) -> str:
    return base.format_number(value) if isinstance(value, float) else base.escape_xml(base.format_text(value))


def _format_reference(tag: str, pair: list[Any]) -> str:
    return f'<{tag} id="{pair[0]}">{base.escape_xml(pair[1] or "")}</{tag}>'


def parse_file(data: bytes | str, options: base.ReadOptions) -> base.RecordTree:
    """Parse XML into records. Without `options.encoding`, the XML declaration determines the encoding of bytes."""
    try:
        if isinstance(data, bytes) and not options.encoding:
            root = _parse_document(io.BytesIO(data))
        else:
            root = _parse_document(io.StringIO(base.decode_text(data, options)))
    except DefusedXmlException:
        raise InvalidInputError("The XML declares entities, which are not expanded. Remove them.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InvalidInputError(f"The XML can't be read: {error}.") from None
    return base.RecordTree([_parse_record(element) for element in _find_record_elements(root)])


def _parse_document(source: IO[Any]) -> Element:
    """Return the root element. The depth, row and cell limits are checked while parsing, to bound the memory."""
    open_elements: list[Element] = []
    cell_count = 0
    for event, element in iterparse(source, ("start", "end")):
        if event == "end":
            root = open_elements.pop()
            continue
        if len(open_elements) > MAX_NESTING_DEPTH:
            raise InvalidInputError(f"The XML is nested more than {MAX_NESTING_DEPTH} levels deep.")
        cell_count += 1 + len(element.keys())
        base.check_row_count(len(open_elements[-1]) if open_elements else 0)
        base.check_cell_count(cell_count, MAX_CELLS)
        open_elements.append(element)
    return root


def _find_record_elements(root: Element) -> Iterable[Element]:
    """Return the record elements below any wrapper elements. The root itself may be the only record."""
    while len(root) == 1 and len(root[0]) and all(map(_is_record, root[0])):
        root = root[0]
    is_list = all(map(_is_record, root)) and len({child.tag for child in root}) <= 1
    return root if is_list else [root]


def _is_record(element: Element) -> bool:
    has_only_attributes = (
        bool(element.attrib) and not (element.text or "").strip() and _strip_namespace(element.tag) != "field"
    )
    return len(element) > 0 or has_only_attributes


def _strip_namespace(tag: str) -> str:
    return tag.rpartition("}")[2]


def _parse_record(element: Element) -> Json:
    """Return the attributes and child elements of `element` by name. A repeated name maps to a list of values."""
    values_by_name: dict[str, list[Any]] = defaultdict(list)
    for name, value in element.attrib.items():
        if name != "model" and not name.startswith("{"):
            values_by_name[name].append(value)
    for child in element:
        tag = _strip_namespace(child.tag)
        name = child.get("name", "field") if tag == "field" else tag
        values_by_name[name].append(_parse_value(child))
    return {name: values[0] if len(values) == 1 else values for name, values in values_by_name.items()}


def _parse_value(element: Element) -> Any:
    """Return a field's value: text, an external id, an `[id, name]` pair, a record or a list."""
    if "eval" in element.attrib:
        raise InvalidInputError("The XML has an `eval` attribute, which is not evaluated. Use a literal value.")
    if len(element):
        return _parse_children(element)
    text = base.unescape_xml(element.text or "")
    if "ref" in element.attrib and not text:
        return ExternalId(element.get("ref"))
    if ID_PATTERN.fullmatch(element.get("id", "")):
        return [int(element.get("id", "")), text or None]
    return _parse_record(element) if _is_record(element) and _parse_record(element) else text


def _parse_children(element: Element) -> list[Any] | Json:
    if (element.text or "").strip() or any((child.tail or "").strip() for child in element):
        raise InvalidInputError(
            f"<{_strip_namespace(element.tag)}> mixes text and elements. Escape its markup, or use CDATA."
        )
    return [_parse_value(child) for child in element] if _is_list(element) else _parse_record(element)


def _is_list(element: Element) -> bool:
    """Return whether the children of `element` are list items, as opposed to the fields of one record."""
    first_tag = _strip_namespace(element[0].tag)
    if first_tag == "field" or len({child.tag for child in element}) > 1:
        return False
    return len(element) > 1 or _is_record(element[0]) or first_tag == "record"
