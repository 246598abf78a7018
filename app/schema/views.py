"""Parsed Odoo views, and the default fields, buttons and status bars that are derived from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self
from xml.etree.ElementTree import Element

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.model_rules import get_model_rules
from app.model_rules.conventions import AMOUNT_FIELDS, CHATTER_PREFIXES, STATUS_FIELDS
from app.model_rules.mail import BUTTON_WIDGETS
from app.odoo.views import fetch_menu_entries, load_arch
from app.schema import expressions
from app.schema.fields import X2MANY_TYPES, Field, Model

MAX_LIST_FIELDS = 14
MAX_FORM_FIELDS = 40
LARGE_VALUE_TYPES = ("binary", "html", "json", "properties", "properties_definition")


@dataclass(frozen=True)
class ViewNode:
    """A field, button or text of a view."""

    name: str
    invisible_conditions: tuple[str, ...]  # The `invisible` expressions of the node and of its ancestors.

    def is_hidden(self, values: Json) -> bool:
        """Return whether the node is invisible for a record with `values`. An unknown condition counts as false."""
        return any(expressions.is_condition_true(condition, values) for condition in self.invisible_conditions)


@dataclass(frozen=True)
class ViewField(ViewNode):
    """A `<field>` node."""

    is_optional: bool
    is_readonly_statusbar: bool  # A status bar that is not clickable.
    is_statusbar: bool
    columns: list[str]
    readonly_condition: str = ""  # If empty, `Field.readonly` applies.
    is_always_saved: bool = False
    has_onchange: bool = False
    domain: str = ""
    context: str = "{}"
    line_arch: Element | None = None  # The embedded view in which the field's lines are edited.

    @classmethod
    def create_invisible_node(cls, name: str) -> Self:
        """Return an invisible, read-only node for a field that the view doesn't contain."""
        return cls(
            name,
            ("True",),
            is_optional=False,
            is_readonly_statusbar=False,
            is_statusbar=False,
            columns=[],
            readonly_condition="True",
        )


@dataclass(frozen=True)
class Button(ViewNode):
    """A button or an action menu entry. `name` is its method name or action id."""

    label: str
    is_action: bool
    is_primary: bool = False
    context: str = "{}"
    english_label: str = ""
    is_in_menu: bool = False


@dataclass(frozen=True)
class View:
    """The nodes of a view, excluding the nodes of embedded views."""

    fields: list[ViewField]
    buttons: list[Button]
    texts: list[ViewNode]


async def load_view(ctx: CallContext, model: str, view_type: str = "form", view_id: int | None = None) -> View:
    """Return the parsed view. If the user's language is not English, buttons also have their English labels."""

    async def fetch_view() -> View:
        view = parse_view(await load_arch(ctx.odoo, model, view_type, view_id))
        if not view.buttons or not (english_ctx := ctx.to_english()):
            return view
        english_view = await load_view(english_ctx, model, view_type, view_id)
        pairs = zip(view.buttons, english_view.buttons, strict=False)
        return replace(view, buttons=[replace(button, english_label=english.label) for button, english in pairs])

    view_ref = ctx.odoo.context.get(f"{view_type}_view_ref")  # A wizard's context can select a view.
    return await ctx.odoo.get_cached_metadata(("view", model, view_type, view_id, view_ref), fetch_view)


async def load_view_or_empty(ctx: CallContext, model: str, view_type: str = "form") -> View:
    """Return the view, or an empty `View` if Odoo fails to render it, as for some technical models.

    Use this function to choose default output fields, never for a policy check.
    """
    try:
        return await load_view(ctx, model, view_type)
    except AccessDeniedError, RejectedError, InvalidInputError:
        return View([], [], [])


async def load_list_and_menu_buttons(ctx: CallContext, model: str) -> list[Button]:
    """Return the buttons of the list view, followed by the entries of the action menu."""

    async def fetch_buttons() -> list[Button]:
        try:
            labels = await fetch_menu_entries(ctx.odoo, model)
            english_ctx = ctx.to_english()
            english_labels = await fetch_menu_entries(english_ctx.odoo, model) if english_ctx else {}
        except AccessDeniedError, RejectedError, InvalidInputError:
            labels, english_labels = {}, {}
        menu_buttons = [
            Button(
                str(action), (), label, is_action=True, english_label=english_labels.get(action, ""), is_in_menu=True
            )
            for action, label in labels.items()
        ]
        return [*await _load_list_buttons(ctx, model), *menu_buttons]

    return await ctx.odoo.get_cached_metadata(("list and menu buttons", model), fetch_buttons)


async def _load_list_buttons(ctx: CallContext, model: str) -> list[Button]:
    """Return the buttons of the default list view, and those of the model's `list_view_ref`."""
    buttons = (await load_view_or_empty(ctx, model, "list")).buttons
    if view_ref := get_model_rules(model).list_view_ref:
        other_view = await load_view_or_empty(ctx.with_odoo_context({"list_view_ref": view_ref}), model, "list")
        return [*buttons, *(button for button in other_view.buttons if button not in buttons)]
    return buttons


async def load_visible_buttons(ctx: CallContext, model: str) -> list[Button]:
    """Return the buttons of the user's form and list views, and the entries of the user's action menu."""
    return [*(await load_view_or_empty(ctx, model)).buttons, *await load_list_and_menu_buttons(ctx, model)]


async def load_button_labels(ctx: CallContext, model: Model) -> dict[str, str]:
    """Return the label of each button that the policy allows, by button name."""
    form_buttons = (await load_view_or_empty(ctx, model.name)).buttons
    form_labels = {button.label for button in form_buttons}
    other_buttons = [
        button for button in await load_list_and_menu_buttons(ctx, model.name) if button.label not in form_labels
    ]
    labels: dict[str, str] = {}
    for button in (*form_buttons, *other_buttons):
        if ctx.policy.is_action_allowed(model.name, button.name):
            labels.setdefault(button.name, button.label)
    return labels


async def load_default_list_fields(ctx: CallContext, model: Model) -> list[str]:
    """Return the default fields of a search, which are based on the columns of the list view."""
    visible_fields = await _load_visible_fields(ctx, model, "list")
    names = [field.name for field, _ in visible_fields if field.type not in (*X2MANY_TYPES, "text")]
    title_fields = [] if {"name", "complete_name"} & set(names) else ["display_name"]
    columns = names[:MAX_LIST_FIELDS]
    # A list view renders the currency inside an amount's cell, and often shows `state` only as a row colour.
    currency_fields = [model.fields[name].currency_field for name in columns]
    return list(dict.fromkeys(model.filter_existing_fields(*title_fields, *columns, "state", *currency_fields)))


async def load_default_form_fields(ctx: CallContext, model: Model) -> list[str]:
    """Return the default fields of a read: the default list fields, and the form's stored or related fields.

    The form's other computed fields are omitted, because they may need access rights that the user lacks.
    """
    names = [
        field.name
        for field, node in await _load_visible_fields(ctx, model, "form")
        if (field.stored or field.related) and (field.type != "one2many" or node.columns)
    ]
    return list(dict.fromkeys(await load_default_list_fields(ctx, model) + names))[:MAX_FORM_FIELDS]


async def load_status_fields(ctx: CallContext, model: Model) -> list[str]:
    """Return the fields that summarize a record: its display name, states, amounts and currencies."""
    statusbars = [node.name for node in (await load_view_or_empty(ctx, model.name)).fields if node.is_statusbar]
    states = model.filter_existing_fields(*STATUS_FIELDS, *statusbars)
    amounts = [name for name in model.filter_existing_fields(*AMOUNT_FIELDS) if model.fields[name].type == "monetary"]
    currencies = [model.fields[name].currency_field for name in amounts]
    return list(dict.fromkeys(model.filter_existing_fields("display_name", *states, *amounts, *currencies)))


def parse_view(arch: Element) -> View:
    """Extract the fields, buttons and texts of `arch`. Buttons that are always invisible are omitted."""
    nodes = [(_convert_widget_to_button(node), conditions) for node, conditions in _iter_nodes(arch)]
    buttons = [_parse_button(node, conditions) for node, conditions in nodes if _is_callable_button(node)]
    fields = [_parse_field(node, conditions) for node, conditions in nodes if node.tag == "field"]
    texts = [ViewNode(text, conditions) for node, conditions in [(arch, ()), *nodes] if (text := _extract_text(node))]
    return View(fields, [button for button in buttons if not button.is_hidden({})], texts)


async def _load_visible_fields(ctx: CallContext, model: Model, view_type: str) -> list[tuple[Field, ViewField]]:
    """Return the fields that the view displays by default, without large values and chatter fields."""
    visible_fields = []
    for node in (await load_view_or_empty(ctx, model.name, view_type)).fields:
        field = model.fields.get(node.name)
        if not field or node.is_optional or node.is_hidden({}):
            continue
        if field.type not in LARGE_VALUE_TYPES and not node.name.startswith(CHATTER_PREFIXES):
            visible_fields.append((field, node))
    return visible_fields


def _iter_nodes(parent: Element, parent_conditions: tuple[str, ...] = ()) -> Iterator[tuple[Element, tuple[str, ...]]]:
    """Yield each descendant of `parent` with its `invisible` conditions, skipping embedded views."""
    for node in parent:
        conditions = (*parent_conditions, *filter(None, (node.get("invisible"), node.get("column_invisible"))))
        yield node, conditions
        if node.tag not in ("field", "groupby"):
            yield from _iter_nodes(node, conditions)


def _extract_text(node: Element) -> str:
    """Return the text of a container node and of its inline children, with whitespace collapsed."""
    if node.tag not in ("form", "group", "div", "p"):
        return ""
    fragments = [node.text]
    for child in node:
        fragments += [*(child.itertext() if child.tag in ("a", "b", "strong", "em") else ()), child.tail]
    return " ".join(" ".join(filter(None, fragments)).split())


def _parse_field(node: Element, invisible_conditions: tuple[str, ...]) -> ViewField:
    is_statusbar = "statusbar" in node.get("widget", "")
    is_clickable = expressions.evaluate_context(node.get("options"), {}).get("clickable") or node.get("clickable")
    list_archs = [child for child in node if child.tag in ("list", "tree")][:1]
    editable_archs = [arch for arch in list_archs if arch.get("editable")]
    return ViewField(
        name=node.get("name", ""),
        invisible_conditions=invisible_conditions,
        is_optional=node.get("optional") == "hide",
        is_readonly_statusbar=is_statusbar and not is_clickable,
        is_statusbar=is_statusbar,
        columns=[column.get("name", "") for arch in list_archs for column in arch.findall("field")],
        readonly_condition=node.get("readonly", ""),
        is_always_saved=node.get("force_save") in ("1", "True", "true"),
        has_onchange=node.get("on_change") == "1",
        domain=node.get("domain", ""),
        context=node.get("context", "{}"),
        line_arch=next(iter(editable_archs + node.findall("form") + list_archs), None),
    )


def _convert_widget_to_button(node: Element) -> Element:
    """Return a `<button>` for a widget in `BUTTON_WIDGETS`, and any other node unchanged."""
    attributes = BUTTON_WIDGETS.get(node.get("name", "")) if node.tag == "widget" else None
    return Element("button", attributes, type="object") if attributes else node


def _is_callable_button(node: Element) -> bool:
    is_button = node.tag in ("button", "a") and node.get("type") in ("object", "action")
    return is_button and bool(node.get("name")) and node.get("special") != "cancel"


def _parse_button(node: Element, invisible_conditions: tuple[str, ...]) -> Button:
    captions = (element.get("string") or element.get("title") for element in node.iter())
    label = node.get("string") or " ".join("".join(node.itertext()).split()) or next(filter(None, captions), "")
    return Button(
        name=node.get("name", ""),
        invisible_conditions=invisible_conditions,
        label=label,
        is_action=node.get("type") == "action",
        is_primary=bool({"btn-primary", "oe_highlight"} & set(node.get("class", "").split())),
        context=node.get("context", "{}"),
    )
