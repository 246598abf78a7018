"""Odoo's `onchange` method, with one interface for both of its protocols: up to Odoo 16, and from Odoo 17."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from app import Json
from app.odoo import rpc
from app.odoo.connection import Connection

# Maps each field of a form to the fields of its subview.
type OnchangeSpecification = dict[str, OnchangeSpecification]

# The key of each amount in `tax_totals`: from Odoo 18 on, and before Odoo 18.
TAX_TOTALS_KEYS = {
    "amount_untaxed": ("base_amount_currency", "amount_untaxed"),
    "amount_total": ("total_amount_currency", "amount_total"),
}


class OnchangeResult(NamedTuple):
    """The result of one `onchange` call."""

    values: Json  # Only the values that changed. An x2many value is a list of commands.
    warning: str


async def call_onchange(
    odoo: Connection, model: str, ids: list[int], values: Json, changed: list[str], fields: OnchangeSpecification
) -> OnchangeResult:
    """Run `onchange` for the fields in `changed`. If `changed` is empty, return all the values of a new form."""
    # The version selects the protocol. Both protocols have the same signature, so the wrong protocol raises no error.
    if (await odoo.get_server_info()).major >= 17:
        specification = _build_nested_specification(fields)
    else:
        specification = dict.fromkeys(_iter_field_paths(fields), "1")
    result = await rpc.call_read_method(odoo, model, "onchange", ids, values, changed, specification)
    return OnchangeResult(result.get("value", {}), _format_warning(result.get("warning") or {}))


def parse_tax_totals(tax_totals: Any) -> Json:
    """Return `amount_untaxed`, `amount_tax` and `amount_total` from the value of a `tax_totals` field.

    An invoice's own amount fields are computed from its journal items, which exist only after the invoice is saved.
    """
    if not isinstance(tax_totals, dict):
        return {}
    totals = {}
    for field_name, keys in TAX_TOTALS_KEYS.items():
        for key in keys:
            if key in tax_totals:
                totals[field_name] = tax_totals[key]
    if totals:
        totals["amount_tax"] = round(totals["amount_total"] - totals["amount_untaxed"], 6)
    return totals


def _format_warning(warning: Json) -> str:
    parts = [str(warning[key]) for key in ("title", "message") if warning.get(key)]
    return ": ".join(" ".join(part.split()) for part in parts)


def _build_nested_specification(fields: OnchangeSpecification) -> Json:
    return {
        name: {"fields": _build_nested_specification(subfields)} if subfields else {}
        for name, subfields in fields.items()
    }


def _iter_field_paths(fields: OnchangeSpecification, prefix: str = "") -> Iterator[str]:
    for name, subfields in fields.items():
        yield prefix + name
        yield from _iter_field_paths(subfields, f"{prefix}{name}.")
