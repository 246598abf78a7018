"""Loads view XML, with modifiers such as `invisible` converted to Python expressions on every Odoo version."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import orjson
from defusedxml.ElementTree import fromstring

from app import Json
from app.odoo import Connection, rpc


async def load_arch(odoo: Connection, model: str, kind: str, view_id: int | None) -> Element:
    """Return the XML of the view `view_id`, or of the model's default view of type `kind`."""

    async def fetch_view() -> Any:
        [view] = (await rpc.call_read_method(odoo, model, "get_views", [[view_id or False, kind]]))["views"].values()
        return view

    async def fetch_view_before_16() -> Any:
        return await rpc.call_read_method(
            odoo, model, "fields_view_get", view_id=view_id, view_type=kind.replace("list", "tree")
        )

    root = _parse_view(await rpc.run_first_supported_strategy(odoo, "get_views", fetch_view, fetch_view_before_16))
    if (await odoo.get_server_info()).major < 17:
        # `modifiers` includes the field's own `readonly` flag, so a node without that modifier is editable.
        for node in root.iter("field"):
            node.set("readonly", "False")
    for node in root.iter():
        for name, condition in orjson.loads(node.get("modifiers", "{}")).items():
            node.set(name, convert_to_expression(condition))
    return root


def _parse_view(view: Json) -> Element:
    """Parse the view's XML, and insert the subviews of x2many fields, which are separate before Odoo 16."""
    root: Element = fromstring(view["arch"])
    for node in list(root.iter("field")):
        subviews = view.get("fields", {}).get(node.get("name"), {}).get("views", {})
        node.extend(map(_parse_view, subviews.values()))
    return root


def convert_to_expression(condition: Any) -> str:
    """Return the Python expression for a modifier's `condition`, which before Odoo 17 is a boolean or a domain."""
    if not isinstance(condition, list):
        return str(bool(condition))
    terms = iter(condition)
    return " and ".join(_convert_term(term, terms) for term in terms) or "True"


def _convert_term(term: Any, remaining_terms: Iterator[Any]) -> str:
    """Convert one domain term. A prefix operator consumes its operands from `remaining_terms`."""
    match term:
        case "!":
            return f"(not {_convert_term(next(remaining_terms), remaining_terms)})"
        case "&" | "|":
            left = _convert_term(next(remaining_terms), remaining_terms)
            right = _convert_term(next(remaining_terms), remaining_terms)
            return f"({left} {'and' if term == '&' else 'or'} {right})"
        case [name, "=" | "==", False | []]:
            return f"(not {name})"
        case [name, "!=" | "<>", False | []]:
            return f"(not not {name})"
    name, operator, value = term
    if operator in ("in", "not in") and not isinstance(value, list):
        value = [value]
    return f"({name} {'==' if operator == '=' else operator} {value!r})"


async def fetch_menu_entries(odoo: Connection, model: str) -> dict[int, str]:
    """Return the labels in the user's Action and Print menus of the list and form views, by action id."""

    async def fetch_views() -> list[Json]:
        result = await rpc.call_read_method(
            odoo, model, "get_views", [[False, "list"], [False, "form"]], {"toolbar": True}
        )
        return list(result["views"].values())

    async def fetch_views_before_16() -> list[Json]:
        return [
            await rpc.call_read_method(odoo, model, "fields_view_get", view_type=view_type, toolbar=True)
            for view_type in ("tree", "form")
        ]

    labels = {}
    for view in await rpc.run_first_supported_strategy(odoo, "get_views", fetch_views, fetch_views_before_16):
        toolbar = view.get("toolbar", {})
        for entry in (*toolbar.get("action", ()), *toolbar.get("print", ())):
            labels[entry["id"]] = entry["name"]
    return labels
