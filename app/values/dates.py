"""Conversion of dates and datetimes between the caller's timezone and the naive UTC that Odoo stores."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from app.context.call_context import CallContext, InputSource
from app.errors import AmbiguousError, InvalidInputError, truncate_repr

DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
YEARS = range(1000, 9999)


def parse_date_or_datetime(ctx: CallContext, value: Any) -> date | datetime:
    """Parse an ISO 8601 date or datetime, `now`, or a key of `DAYS_FROM_TODAY`. A datetime may be naive."""
    if isinstance(value, date):
        return value
    text = value.strip() if isinstance(value, str) else ""
    if text.lower() in DAYS_FROM_TODAY:
        return ctx.get_today() + timedelta(DAYS_FROM_TODAY[text.lower()])
    if text.lower() == "now":
        return datetime.now(ctx.timezone)
    try:
        if ISO_DATE_PATTERN.match(text) and int(text[:4]) in YEARS:
            return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text.upper())
    except ValueError:
        pass
    example = datetime.now(ctx.timezone).isoformat(timespec="seconds")
    raise InvalidInputError(
        f"{truncate_repr(value)} is not a date. Write it like {example[:10]} or {example}, which is now."
    )


def format_odoo_date(value: date) -> str:
    """Return the date part of `value` in Odoo's format, with no timezone conversion."""
    return value.isoformat()[:10]


def format_odoo_datetime(ctx: CallContext, value: date) -> str:
    """Return `value` as naive UTC in Odoo's format. A date means midnight in the caller's timezone."""
    if not isinstance(value, datetime):
        value = datetime.combine(value, time(), ctx.timezone)
    elif value.tzinfo is None:
        value = _attach_timezone(ctx, value)
    return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "seconds")


def parse_odoo_datetime(raw_value: str, timezone: ZoneInfo) -> datetime:
    """Convert a naive UTC datetime from Odoo to `timezone`."""
    return datetime.fromisoformat(f"{raw_value}+00:00").astimezone(timezone)


def is_ambiguous_or_nonexistent(value: datetime) -> bool:
    """Return whether a UTC offset transition, such as daylight saving, makes `value` ambiguous or nonexistent."""
    return value.replace(fold=0).utcoffset() != value.replace(fold=1).utcoffset()


def _attach_timezone(ctx: CallContext, naive: datetime) -> datetime:
    """Return `naive` with a timezone that depends on `ctx.input_source`: UTC for `ODOO_API`, local for `FILE`.

    For `TOOL`, raise `AmbiguousError` unless `ctx.timezone` is UTC.
    """
    if ctx.input_source is InputSource.ODOO_API or ctx.timezone.key.removeprefix("Etc/") in ("UTC", "GMT"):
        return naive.replace(tzinfo=UTC)
    local = naive.replace(tzinfo=ctx.timezone)
    if ctx.input_source is InputSource.TOOL:
        raise AmbiguousError(
            f"{naive} has no offset. "
            f"Write {local.isoformat()} for {ctx.timezone} time, or {naive.isoformat()}Z for UTC."
        )
    if is_ambiguous_or_nonexistent(local):
        raise AmbiguousError(
            f"The UTC offset of {ctx.timezone} changes at {naive}. Write {local} or {local.replace(fold=1)}."
        )
    return local
