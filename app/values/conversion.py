"""Conversion of field values to Odoo's format (writes, domains, imports) and to the output format (reads, exports)."""

import base64
import math
import re
from collections.abc import Callable
from typing import Any, Self

from markupsafe import escape

from app.context.call_context import CallContext
from app.errors import AmbiguousError, InvalidInputError, find_close_matches, format_suggestions, truncate_repr
from app.rows.link_tokens import has_redacted_token
from app.rows.redaction import format_binary_size
from app.schema.fields import NUMERIC_TYPES, TEXT_TYPES, X2MANY_TYPES, Field
from app.utils.units import MIB
from app.values import dates

MAX_INTEGER = 2**31 - 1
MAX_LISTED_OPTIONS = 15
BASE64_CHUNK_BYTES = 3 * MIB  # A multiple of 3, so that only the last chunk is padded.
TRUE_STRINGS = "true yes y t 1 on x wahr ja vrai oui vero si sì sí verdadero sim"
FALSE_STRINGS = "false no n f 0 off falsch nein faux non falso não"
BOOLEANS = dict.fromkeys(TRUE_STRINGS.split(), True) | dict.fromkeys(FALSE_STRINGS.split(), False)
NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
HTML_TAG = re.compile(r"</[a-z][a-z0-9]*>|<(br|hr|img|p|div|li)\b[^<>]*>", re.IGNORECASE)


class Base64Text(str):
    """Base64 that the service encoded itself, and that therefore needs no validation."""

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Encode `content` in chunks, because `b64encode` holds the GIL until it returns."""
        chunks = (content[start : start + BASE64_CHUNK_BYTES] for start in range(0, len(content), BASE64_CHUNK_BYTES))
        return cls("".join(base64.b64encode(chunk).decode() for chunk in chunks))


def is_empty(value: Any) -> bool:
    """Return whether `value` is None, False or "". Zero is not empty."""
    return value is None or value is False or value == ""


def convert_to_odoo(ctx: CallContext, field: Field, value: Any) -> Any:
    """Validate `value` and return it in Odoo's raw format, where empty is False. `field` must not be a relation."""
    if is_empty(value):
        return False
    if parse_value := VALUE_PARSERS.get(field.type):
        return parse_value(field, value)
    if field.type == "date":
        return dates.format_odoo_date(dates.parse_date_or_datetime(ctx, value))
    if field.type == "datetime":
        return dates.format_odoo_datetime(ctx, dates.parse_date_or_datetime(ctx, value))
    return value


def convert_from_odoo(ctx: CallContext, field: Field, value: Any) -> Any:
    """Convert one raw `value` to the output format."""
    if is_empty(value):
        return value if is_false_preserved(field) else None
    convert = get_output_converter(ctx, field)
    return convert(value) if convert else value


def get_output_converter(ctx: CallContext, field: Field) -> Callable[[Any], Any] | None:
    """Return the function that converts a non-empty raw value of `field` for output, or None for no conversion."""
    if field.type == "datetime":
        return lambda raw_value: dates.parse_odoo_datetime(raw_value, ctx.timezone).isoformat()
    return format_binary_size if field.type == "binary" else None


def is_false_preserved(field: Field) -> bool:
    """Return whether a falsy raw value of `field` is output unchanged. Other falsy values become null."""
    return field.type in ("boolean", *NUMERIC_TYPES, *X2MANY_TYPES)


def decode_base64(value: Any, label: str) -> bytes:
    """Decode base64 text or a data URL. `label` identifies the value in the error message."""
    try:
        return base64.b64decode("".join(re.sub(r"^data:[^,]*;base64,", "", value).split()), validate=True)
    except ValueError, TypeError:
        raise InvalidInputError(f"{label} is not valid base64.") from None


def parse_number(field: Field, value: Any) -> int | float:
    """Return `value`, a number or a numeric string, as a finite number."""
    if isinstance(value, str) and NUMBER_PATTERN.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise InvalidInputError(f"{field} takes a number, such as 1234.5, not {truncate_repr(value)}.")
    return value


def _parse_integer(field: Field, value: Any) -> int:
    value = parse_number(field, value)
    if value != int(value) or abs(value) > MAX_INTEGER:
        raise InvalidInputError(f"{field} takes a whole number up to {MAX_INTEGER}, not {truncate_repr(value)}.")
    return int(value)


def _parse_boolean(field: Field, value: Any) -> bool:
    text = str(value).strip().casefold().removesuffix(".0")
    if text not in BOOLEANS:
        raise InvalidInputError(f"{field} takes true or false, not {truncate_repr(value)}.")
    return BOOLEANS[text]


def _parse_text(field: Field, value: Any) -> str:
    text = str(value)
    if field.type in TEXT_TYPES and has_redacted_token(text):
        raise InvalidInputError(f"{field} was read with its links' tokens hidden. Writing it back would break them.")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInputError(f"{field} takes text, not {truncate_repr(value)}.")
    if "\0" in text:
        raise InvalidInputError(f"{field} can't contain a NUL character.")
    if field.size and len(text) > field.size:
        raise InvalidInputError(
            f"{field} allows at most {field.size} characters, and {truncate_repr(text)} has {len(text)}."
        )
    return text


def _parse_html(field: Field, value: Any) -> str:
    """Return `value` as HTML. Plain text is escaped, because Odoo would drop its newlines and all text after a `<`."""
    text = _parse_text(field, value)
    return text if HTML_TAG.search(text) else "<p>" + "<br>".join(map(escape, text.split("\n"))) + "</p>"


def _parse_json(field: Field, value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        raise InvalidInputError(f"{field} takes an object or a list, not a JSON string.")
    return value


def _parse_binary(field: Field, value: Any) -> str:
    return value if isinstance(value, Base64Text) else base64.b64encode(decode_base64(value, str(field))).decode()


def _parse_selection(field: Field, value: Any) -> Any:
    if not field.selection or (isinstance(value, str) and value in field.selection):
        return value
    text = str(value).strip().casefold()
    keys = _find_selection_keys(field, text)
    if len(keys) == 1:
        return keys[0]
    if keys:
        raise AmbiguousError(
            f"{truncate_repr(value)} matches several values of {field}. Use one of: {', '.join(map(str, keys))}."
        )
    raise InvalidInputError(f"{field} has no value {truncate_repr(value)}.{_format_selection_hint(field, text)}")


def _find_selection_keys(field: Field, text: str) -> list[Any]:
    """Return the keys that match the casefolded `text`: by key, or else by label, or else by English label."""
    return (
        [key for key in field.selection if str(key).casefold() == text]
        or [key for key, label in field.selection.items() if label.casefold() == text]
        or [key for key, label in field.english_selection.items() if label.casefold() == text]
    )


def _format_selection_hint(field: Field, text: str) -> str:
    options = dict.fromkeys(f"{key} ({label})" for key, label in field.selection.items())
    if len(options) <= MAX_LISTED_OPTIONS:
        return f" Its values are: {', '.join(options)}."
    return format_suggestions(find_close_matches(text, options))


# The parser for each field type whose conversion doesn't depend on the call context.
VALUE_PARSERS: dict[str, Callable[[Field, Any], Any]] = {
    "boolean": _parse_boolean,
    "integer": _parse_integer,
    "many2one_reference": _parse_integer,
    "float": parse_number,
    "monetary": parse_number,
    "char": _parse_text,
    "text": _parse_text,
    "reference": _parse_text,
    "html": _parse_html,
    "selection": _parse_selection,
    "json": _parse_json,
    "properties_definition": _parse_json,
    "binary": _parse_binary,
}
