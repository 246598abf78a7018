"""Parses dates in common localized formats. The order of day, month and year is detected from a column's values."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from babel import Locale, UnknownLocaleError

from app.data_io.formats.excel import EPOCH
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.values.dates import YEARS

DATE_ORDERS = ("dmy", "mdy", "ymd")
DEFAULT_LANGUAGES = ("en", "de", "fr", "it", "es", "pt", "nl")
TIME_PATTERN = re.compile(
    r"(?:(?<=\d)T|[\s,]+(?:at\s+)?)(?P<hour>\d\d?)(?P<minutes_and_seconds>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?:(?P<meridiem>[ap])\.?m\.?)?\s*(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
TOKEN_PATTERN = re.compile(r"[0-9]+|[^\W\d_]+")
STOP_WORDS = {"st", "nd", "rd", "th", "er", "of", "de", "del"}
SERIAL_DATE_PATTERN = re.compile(r"[1-7]\d{4}([.,]\d{1,12})?")  # The years 1927 to 2119. A lower number may be a year.
TWO_DIGIT_YEAR_PIVOT = 68  # As in POSIX, 00 to 68 mean 2000 to 2068, and 69 to 99 mean 1969 to 1999.


def detect_date_orders(texts: Iterable[str], lang: str) -> tuple[str, ...]:
    """Return the date orders that are valid for all parsable `texts`, or `DATE_ORDERS` if no such order exists."""
    common_orders = set(DATE_ORDERS)
    for text in texts:
        if valid_orders := {order for order in DATE_ORDERS if try_parse_date(text, order, lang)}:
            common_orders &= valid_orders
    return tuple(order for order in DATE_ORDERS if order in common_orders) or DATE_ORDERS


def parse_date(text: str, orders: tuple[str, ...], lang: str) -> date:
    """Parse a date or datetime. Raise `AmbiguousError` if `orders` give different results."""
    order_by_value = {value: order for order in reversed(orders) if (value := try_parse_date(text, order, lang))}
    if len(order_by_value) > 1:
        choices = " or ".join(
            f'{value.isoformat()[:10]} ("{order}")' for value, order in reversed(order_by_value.items())
        )
        raise AmbiguousError(f"{truncate_repr(text)} may be {choices}. Specify `date_order`.")
    if not order_by_value:
        order_clause = f" in the order {orders[0]}" if len(orders) == 1 else ""
        raise InvalidInputError(f"{truncate_repr(text)} is not a date{order_clause}.")
    return next(iter(order_by_value))


def parse_serial_date(cell: object) -> date | None:
    """Parse `cell` as a serial date (days since `EPOCH`), which an unformatted date cell contains, or return None."""
    if not SERIAL_DATE_PATTERN.fullmatch(text := str(cell).strip()):
        return None
    days = float(text.replace(",", "."))
    value = EPOCH + timedelta(seconds=round(days * 86_400))
    return value.date() if days.is_integer() else value


def try_parse_date(text: str, order: str, lang: str) -> date | None:
    """Parse a date or datetime, or return None. `order` is ignored if the format of `text` implies an order."""
    text = text.strip()
    time_match = TIME_PATTERN.search(text)
    try:
        day = _parse_day(text[: time_match.start()] if time_match else text, order, lang)
        return datetime.combine(day, _parse_time(time_match)) if time_match else day
    except ValueError, OverflowError:
        return None


def _parse_day(text: str, order: str, lang: str) -> date:
    """Parse a date without a time. Raise `ValueError` if `text` is not a valid date.

    This function runs several times for each cell, so all steps are inlined to avoid function call overhead.
    """
    months, weekdays = _load_calendar_names(lang)
    tokens = [token for token in TOKEN_PATTERN.findall(text.casefold()) if token not in STOP_WORDS]
    if len(tokens) == 4 and tokens[0] in weekdays:
        del tokens[0]
    if len(tokens) == 1 and len(tokens[0]) == 8:  # YYYYMMDD
        tokens = [tokens[0][:4], tokens[0][4:6], tokens[0][6:]]
    first, second, third = tokens

    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif first in months:
        order = "mdy"
    elif second in months:
        order = "dmy"
    elif order == "ymd" and "-" not in text:
        raise ValueError(text)  # A leading two-digit year requires hyphens: 27/01/25 is never in 2027.

    components = dict(zip(order, (first, second, third), strict=True))
    year = int(components["y"])
    if len(components["y"]) == 2:
        year += 2000 if year <= TWO_DIGIT_YEAR_PIVOT else 1900
    if year not in YEARS or len(components["d"]) > 2:
        raise ValueError(text)
    return date(year, months.get(components["m"]) or int(components["m"]), int(components["d"]))


def _parse_time(time_match: re.Match[str]) -> time:
    hour, meridiem = int(time_match["hour"]), (time_match["meridiem"] or "").lower()
    if meridiem and not 1 <= hour <= 12:
        raise ValueError(time_match[0])
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    offset = re.sub("UTC|GMT", "Z", (time_match["offset"] or "").upper())
    return time.fromisoformat(f"{hour:02}{time_match['minutes_and_seconds']}{offset}")


@lru_cache(maxsize=32)
def _load_calendar_names(lang: str) -> tuple[dict[str, int], set[str]]:
    """Return the month numbers by name, and the weekday names, in `lang` and `DEFAULT_LANGUAGES`."""
    months: dict[str, int] = {"sept": 9}
    weekdays: set[str] = set()
    for language_code in (*DEFAULT_LANGUAGES, lang):
        try:
            locale = Locale.parse(language_code)
        except UnknownLocaleError, ValueError:
            continue
        for width in ("wide", "abbreviated"):
            months |= {name.casefold().rstrip("."): number for number, name in locale.months["format"][width].items()}
            weekdays |= {name.casefold().rstrip(".") for name in locale.days["format"][width].values()}
    return {name: number for name, number in months.items() if not name.isdigit()}, weekdays
