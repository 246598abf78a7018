"""Aggregation logic that needs no Odoo."""

import pytest

from app.queries.currency_partitions import get_currency_field
from app.schema.fields import build_field


@pytest.mark.parametrize(("name", "expected"), [("unit_amount", None), ("margin_percent", None), ("price_unit", "USD")])
def test_only_money_fields_have_currency_field(name, expected):
    field = build_field("x", name, {"type": "float"})
    assert get_currency_field({"currency_id": "USD"}, f"{name}:sum", field) == expected
