"""Parsing of structured values: `reference` fields, analytic distributions and properties."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from app import Json
from app.errors import InvalidInputError, truncate_repr
from app.model_rules.account import ANALYTIC_ACCOUNT_MODEL, ANALYTIC_DISTRIBUTION_FIELD
from app.schema.fields import Field
from app.values.conversion import parse_number
from app.values.references import ID_PATTERN, RecordRef, parse_ref

DEFINITION_FLAGS = ("definition_changed", "definition_deleted")
MAX_LISTED_MODELS = 15
# Matches a comma with no space after it, or a comma between two ids. Any other comma is part of an account name.
ACCOUNT_SEPARATOR_PATTERN = re.compile(r",(?=\S)|(?<=\d), (?=\d)")


@dataclass(frozen=True)
class CompositeValue:
    """A value that contains references to records."""

    refs: list[RecordRef]
    render_value: Callable[[], Any]  # Returns the raw value. Call it only after `refs` are resolved.


def is_composite_field(field: Field) -> bool:
    """Return whether `field` is a `reference` field or an analytic distribution."""
    return field.type == "reference" or (field.type == "json" and field.name == ANALYTIC_DISTRIBUTION_FIELD)


def parse_composite_value(field: Field, value: Any) -> CompositeValue:
    """Parse the input `value` of `field`, which is a `reference` field or an analytic distribution."""
    return _parse_reference(field, value) if field.type == "reference" else _parse_distribution(field, value)


def parse_property_values(field: Field, name: str, value: Any) -> Json:
    """Return property values by technical name or label.

    Either `name` is `FIELD.PROPERTY`, or `value` is an object, or a list in Odoo's read format.
    """
    if name != field.name:
        return {name.partition(".")[2]: value}
    if isinstance(value, dict):
        return value
    if _is_property_list(value):
        entries = (entry for entry in value if "value" in entry and entry.get("type") != "separator")
        return {entry.get("name") or entry["string"]: entry["value"] for entry in entries}
    raise InvalidInputError(
        f'{field} takes the properties to change, as in {{"Colour": "Red"}}, not {truncate_repr(value)}.'
    )


def has_definition_change(value: Any) -> bool:
    """Return whether writing the properties `value` would change or delete a property definition."""
    return isinstance(value, list) and any(
        isinstance(entry, dict) and entry.get(flag) for entry in value for flag in DEFINITION_FLAGS
    )


def _is_property_list(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(entry, dict) and (entry.get("name") or entry.get("string")) for entry in value
    )


def _parse_reference(field: Field, value: Any) -> CompositeValue:
    model, _, id_or_name = value.partition(",") if isinstance(value, str) else ("", "", "")
    model = model.strip()
    if not id_or_name.strip() or (field.selection and model not in field.selection):
        models = ", ".join(list(field.selection)[:MAX_LISTED_MODELS])
        raise InvalidInputError(
            f'{field} takes "MODEL,ID" or "MODEL,NAME", not {truncate_repr(value)}. Its models: {models}.'
        )
    ref = _parse_text_ref(field, model, id_or_name)
    return CompositeValue([ref], lambda: f"{model},{ref.id}")


def _parse_distribution(field: Field, value: Any) -> CompositeValue:
    """Parse percentages by analytic account. One key may list several accounts, each from a different plan."""
    if not isinstance(value, dict):
        raise InvalidInputError(
            f'{field} takes each account\'s percentage, as in {{"Marketing": 100}}, not {truncate_repr(value)}.'
        )
    allocations = [(_parse_accounts(field, key), parse_number(field, percentage)) for key, percentage in value.items()]

    def render_distribution() -> Json:
        percentages: dict[str, float] = defaultdict(float)
        for refs, percentage in allocations:
            percentages[",".join(str(ref.id) for ref in refs)] += percentage
        return dict(percentages)

    return CompositeValue([ref for refs, _ in allocations for ref in refs], render_distribution)


def _parse_accounts(field: Field, key: str) -> list[RecordRef]:
    return [_parse_text_ref(field, ANALYTIC_ACCOUNT_MODEL, account) for account in ACCOUNT_SEPARATOR_PATTERN.split(key)]


def _parse_text_ref(field: Field, model: str, text: str) -> RecordRef:
    text = text.strip()
    return parse_ref(replace(field, relation=model, domain=[]), int(text) if ID_PATTERN.fullmatch(text) else text, {})
