"""Comparison of an input value with the value that Odoo stored, ignoring rounding and formatting."""

import html
import re
from typing import Any

from app.schema.fields import TEXT_TYPES, Field

DEFAULT_DIGITS = 2
TAG_PATTERN = re.compile(r"<[^<>]*>")
MIN_PHONE_DIGITS = 5


def is_value_stored(field: Field, input_value: Any, stored_value: Any, digits: int | None = None) -> bool:
    """Return whether `stored_value` equals `input_value`, apart from rounding and formatting.

    Both values are raw, with a many2one as its id. `field` must not be an x2many or a properties field.
    """
    if field.type == "binary":
        return bool(input_value) == bool(stored_value)
    if field.type in ("float", "monetary"):
        return _is_within_rounding(input_value, stored_value, field.digits if digits is None else digits)
    if isinstance(input_value, dict) and isinstance(stored_value, dict):
        return _is_dict_close(input_value, stored_value)
    is_equal = bool((input_value or False) == (stored_value or False))
    return is_equal or is_formatting_difference(field, input_value, stored_value)


def is_formatting_difference(field: Field, input_value: Any, stored_value: Any) -> bool:
    """Return whether two texts differ only by Odoo's normalization.

    Odoo normalizes markup, whitespace and letter case, and adds a URL's scheme or a phone number's country code.
    """
    if field.type not in TEXT_TYPES:
        return False
    input_text, stored_text = _extract_alphanumerics(field, input_value), _extract_alphanumerics(field, stored_value)
    if input_text != stored_text:
        return _is_prefix_added(input_text, stored_text, is_international=str(stored_value).startswith("+"))
    return bool(input_text) or field.type == "html" or bool(str(input_value or "").strip()) == bool(stored_value)


def is_same_value(left: Any, right: Any) -> bool:
    """Return whether two raw values are equal. Lists of ids are compared as sets, and all falsy values are equal."""
    if isinstance(left, list) and isinstance(right, list) and all(isinstance(item, int) for item in (*left, *right)):
        return set(left) == set(right)
    return bool((left or False) == (right or False))


def _is_within_rounding(input_value: Any, stored_value: Any, digits: int | None) -> bool:
    tolerance = 0.5 * 10 ** -(DEFAULT_DIGITS if digits is None else digits) + 1e-9
    return bool(abs((input_value or 0) - (stored_value or 0)) <= tolerance)


def _is_dict_close(left: dict[Any, Any], right: dict[Any, Any]) -> bool:
    return left.keys() == right.keys() and all(_is_value_close(left[key], right[key]) for key in left)


def _is_value_close(left: Any, right: Any) -> bool:
    are_numbers = isinstance(left, int | float) and isinstance(right, int | float)
    return bool(abs(left - right) < 0.01 if are_numbers else left == right)


def _extract_alphanumerics(field: Field, value: Any) -> str:
    text = value or ""
    plain_text = html.unescape(TAG_PATTERN.sub("", text)) if field.type == "html" else text
    return "".join(filter(str.isalnum, plain_text)).casefold()


def _is_prefix_added(input_text: str, stored_text: str, *, is_international: bool) -> bool:
    """Return whether `stored_text` is `input_text` prefixed with a country code or a URL scheme."""
    if is_international and input_text.isdigit() and stored_text.isdigit():
        return len(input_text) >= MIN_PHONE_DIGITS and stored_text.endswith(input_text.lstrip("0"))
    return bool(input_text) and stored_text in (f"http{input_text}", f"https{input_text}")
