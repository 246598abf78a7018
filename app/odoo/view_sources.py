"""Loads views and menu entries as they are defined, before Odoo removes the nodes that the user's groups hide."""

import ast
from contextlib import suppress
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from app.odoo import Connection, rpc
from app.odoo.metadata import has_group
from app.odoo.views import convert_to_expression

VIEW_MODEL = "ir.ui.view"


async def can_read_view_sources(odoo: Connection) -> bool:
    """Return whether the user is an administrator, whom alone Odoo allows to read the definitions of views."""
    return await has_group(odoo, "base.group_system")


async def search_primary_views(odoo: Connection, model: str, view_types: tuple[str, ...]) -> list[int]:
    """Return the ids of the primary views of `model`. The default view of each of `view_types` precedes the others."""
    domain = [["model", "=", model], ["type", "in", view_types], ["mode", "=", "primary"]]
    return list(await rpc.call_read_method(odoo, VIEW_MODEL, "search", domain))


async def fetch_view_source(odoo: Connection, view_id: int) -> Element:
    """Return the XML of the view `view_id`, combined with the views that extend it."""

    async def fetch_arch_before_15() -> str:
        return str((await rpc.call_read_method(odoo, VIEW_MODEL, "read_combined", [view_id], ["arch"]))["arch"])

    fetch_arch = partial(rpc.call_read_method, odoo, VIEW_MODEL, "get_combined_arch", [view_id])
    root: Element = fromstring(
        await rpc.run_first_supported_strategy(odoo, "get_combined_arch", fetch_arch, fetch_arch_before_15)
    )
    convert_legacy_modifiers(root)
    return root


async def fetch_group_extensions(odoo: Connection, model: str) -> list[Element]:
    """Return the XML of the views that extend a form of `model` only for some groups, which Odoo allows before 16."""
    if (await odoo.get_server_info()).major >= 16:
        return []
    domain = [["model", "=", model], ["type", "=", "form"], ["mode", "=", "extension"], ["groups_id", "!=", False]]
    roots = []
    for row in await rpc.call_read_method(odoo, VIEW_MODEL, "search_read", domain, ["arch"]):
        root = Element("form")
        root.append(fromstring(row["arch"].encode()))
        for node in root.iterfind(".//*[@position]"):  # Such a node only locates its children in the extended view.
            node.tag, node.attrib = "xpath", {}
        convert_legacy_modifiers(root)
        roots.append(root)
    return roots


async def fetch_bound_actions(odoo: Connection, model: str) -> dict[int, str]:
    """Return the label of each entry in the Action and Print menus of `model`, for all groups, by action id."""
    domain = [["binding_model_id.model", "=", model]]
    rows = await rpc.call_read_method(odoo, "ir.actions.actions", "search_read", domain, ["name"])
    return {row["id"]: row["name"] for row in rows}


def convert_legacy_modifiers(root: Element) -> None:
    """Convert the `attrs` and `states` attributes, which Odoo uses before 17, to `invisible` expressions, in place."""
    for node in root.iter():
        condition = []
        with suppress(SyntaxError, ValueError):  # A domain may contain a variable, such as `uid`.
            condition = ast.literal_eval(node.get("attrs", "{}").strip()).get("invisible", [])
        if isinstance(condition, list) and (states := node.get("states")):
            condition.append(["state", "not in", [state.strip() for state in states.split(",")]])
        if condition:
            node.set("invisible", convert_to_expression(condition))
