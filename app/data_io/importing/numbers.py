"""Parses numbers in common localized formats. The decimal mark is detected from a column's values."""

import re
import unicodedata
from collections.abc import Iterable

from app.errors import AmbiguousError, InvalidInputError, truncate_repr

DECIMAL_MARKS = ".,"
CURRENCY_CODE_PATTERN = re.compile(r"^[A-Z]{3}(?=[\s\d+-])|(?<=[\s\d])(?:[A-Z]{3}|kr\.?|zł)$")
THOUSANDS_SPACE_PATTERN = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
SIGN_PATTERN = re.compile(
    r"\((?P<parenthesized>.+)\)|(?P<trailing_minus>.+)-|-\s*(?P<leading_minus>.+)|\+?\s*(?P<positive>.+)", re.DOTALL
)
NUMBER_PATTERNS = {
    mark: re.compile(
        rf"([1-9]\d{{0,2}}(\{separator}\d{{3}})+|[1-9]\d?(\{separator}\d\d)+\{separator}\d{{3}}|\d+|(?=\{mark}\d))"
        rf"(\{mark}\d*)?([eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, separator in ((".", ","), (",", "."))
}


def detect_decimal_marks(texts: Iterable[str]) -> str:
    """Return the decimal mark that is valid for all parsable `texts`, or `DECIMAL_MARKS` if the mark is ambiguous."""
    valid_marks = {
        "".join(mark for mark in DECIMAL_MARKS if try_parse_number(text, mark) is not None) for text in texts
    }
    required_marks = valid_marks & set(DECIMAL_MARKS)
    return required_marks.pop() if len(required_marks) == 1 else DECIMAL_MARKS


def parse_number(text: str, decimal_marks: str) -> float:
    """Parse a number. Raise `AmbiguousError` for a percentage, or if `decimal_marks` give different results."""
    values = {value for mark in decimal_marks if (value := try_parse_number(text, mark)) is not None}
    if len(values) > 1:
        low, high = sorted(values, key=abs)
        raise AmbiguousError(
            f'{truncate_repr(text)} may be {low:g} or {high:g}. Specify the decimal mark: `decimal` "." or ",".'
        )
    if "%" in text:
        raise AmbiguousError(
            f"{truncate_repr(text)} is a percentage. Write the plain number that Odoo stores: 15 or 0.15 for 15%."
        )
    if not values:
        mark_clause = f" with the decimal mark {decimal_marks!r}" if len(decimal_marks) == 1 else ""
        raise InvalidInputError(f"{truncate_repr(text)} is not a number{mark_clause}.")
    return values.pop()


def try_parse_number(text: str, decimal_mark: str) -> float | None:
    """Parse a number that may have a currency, thousands separators and an accounting sign, or return None."""
    text = "".join(character for character in text.replace("−", "-") if unicodedata.category(character) != "Sc").strip()
    sign_match = SIGN_PATTERN.fullmatch(THOUSANDS_SPACE_PATTERN.sub("", CURRENCY_CODE_PATTERN.sub("", text)).strip())
    digits = sign_match[sign_match.lastgroup or 0].strip() if sign_match else ""
    if not sign_match or not NUMBER_PATTERNS[decimal_mark].fullmatch(digits):
        return None
    number = float(digits.replace(DECIMAL_MARKS.replace(decimal_mark, ""), "").replace(decimal_mark, "."))
    return number if sign_match.lastgroup == "positive" else -number
