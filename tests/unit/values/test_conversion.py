"""Conversion of values to and from Odoo's raw format."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import AmbiguousError, InvalidInputError
from app.values.conversion import convert_from_odoo, convert_to_odoo
from tests.support.models import FIELDS, build_context

CTX, ORDER_FIELDS = build_context(), FIELDS["shop.order"]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("name", 42, "42"),
        ("name", "", False),
        ("note", "a < b\nc", "<p>a &lt; b<br>c</p>"),
        ("note", "<p>kept</p>", "<p>kept</p>"),
        ("urgent", "false", False),
        ("urgent", " Sì ", True),
        ("copies", "3", 3),
        ("amount", "1e3", 1000),
        ("kind", "PURCHASE", "in"),
        ("day", "2027-07-15T23:30:00-08:00", "2027-07-15"),
        ("moment", "2027-01-15", "2027-01-14 23:00:00"),
        ("moment", "2027-07-15T12:00:00Z", "2027-07-15 12:00:00"),
    ],
)
def test_valid_value_is_converted_to_raw_format(name, value, expected):
    assert convert_to_odoo(CTX, ORDER_FIELDS[name], value) == expected


@pytest.mark.parametrize(
    ("name", "value", "error_type"),
    [
        ("name", "longer than ten", InvalidInputError),
        ("name", "a\0", InvalidInputError),
        ("urgent", "maybe", InvalidInputError),
        ("copies", 2.9, InvalidInputError),
        ("copies", 2**31, InvalidInputError),
        ("amount", "1,5", InvalidInputError),
        ("amount", True, InvalidInputError),
        ("kind", "Sael", InvalidInputError),
        ("day", "03/04/2027", InvalidInputError),
        ("moment", "2027-07-15 12:00:00", AmbiguousError),
    ],
)
def test_invalid_value_is_rejected(name, value, error_type):
    with pytest.raises(error_type):
        convert_to_odoo(CTX, ORDER_FIELDS[name], value)


@given(st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1)), st.sampled_from(["Europe/Rome", "Asia/Kathmandu"]))
def test_datetime_round_trip_preserves_instant(utc_datetime, timezone):
    ctx, raw_value = build_context(timezone), f"{utc_datetime:%Y-%m-%d %H:%M:%S}"
    output_value = convert_from_odoo(ctx, ORDER_FIELDS["moment"], raw_value)
    assert datetime.fromisoformat(output_value) == utc_datetime.replace(microsecond=0, tzinfo=UTC)
    assert convert_to_odoo(ctx, ORDER_FIELDS["moment"], output_value) == raw_value
