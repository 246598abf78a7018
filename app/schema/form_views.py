"""Form views for the form engine: the editable fields, the onchange triggers, and the views of one2many lines."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from xml.etree.ElementTree import Element

from app import Json
from app.context.call_context import CallContext
from app.model_rules import get_model_rules
from app.model_rules.conventions import CHATTER_PREFIXES, TOTAL_FIELDS
from app.odoo.onchange import OnchangeSpecification
from app.odoo.views import load_arch
from app.schema.expressions import is_condition_true
from app.schema.fields import Field, load_all_fields
from app.schema.views import ViewField, parse_view

MAX_SUBVIEW_DEPTH = 2
# The web client edits fields of these types only through dedicated widgets.
WIDGET_ONLY_TYPES = ("binary", "properties", "properties_definition")


@dataclass(frozen=True, eq=False)
class FormField:
    """A field of a form view, with the `<field>` nodes that display it."""

    field: Field
    nodes: list[ViewField]  # A view may have several nodes for one field, each with its own conditions.
    line_view: FormView | None = None

    @property
    def has_onchange(self) -> bool:
        """Whether changing the field triggers an onchange."""
        return any(node.has_onchange for node in self.nodes)

    @property
    def has_inline_line_editing(self) -> bool:
        """Whether lines are edited in an embedded view. Otherwise a line opens in its model's default form."""
        archs = (node.line_arch for node in self.nodes if node.line_arch is not None)
        return bool(self.line_view) and any(arch.tag == "form" or arch.get("editable") for arch in archs)

    def is_editable(self, variables: Json) -> bool:
        """Return whether any node is editable, for the record values in `variables`."""
        return any(
            not is_condition_true(node.readonly_condition or str(self.field.readonly), variables) for node in self.nodes
        )

    def is_saved(self, variables: Json) -> bool:
        """Return whether the web client sends the field on save, which requires an editable or `force_save` node."""
        return self.is_editable(variables) or any(node.is_always_saved for node in self.nodes)

    def is_hidden(self, variables: Json) -> bool:
        """Return whether all nodes are invisible, for the record values in `variables`."""
        return all(node.is_hidden(variables) for node in self.nodes)

    def get_visible_node(self, variables: Json) -> ViewField:
        """Return the first visible node, or the first node if all are invisible."""
        return next((node for node in self.nodes if not node.is_hidden(variables)), self.nodes[0])


@dataclass(frozen=True, eq=False)
class FormView:
    """A view in which records of `model` are edited."""

    model: str
    fields: dict[str, FormField]
    dependency_fields: set[str]  # The fields that the view's computed fields depend on.

    @cached_property
    def specification(self) -> OnchangeSpecification:
        """The tree of field names to send with an `onchange` request."""
        return {name: field.line_view.specification if field.line_view else {} for name, field in self.fields.items()}

    @cached_property
    def explicit_onchange_fields(self) -> set[str]:
        """The fields known to have an onchange method. Odoo sets `on_change` on `dependency_fields` regardless."""
        return {name for name, field in self.fields.items() if field.has_onchange} - self.dependency_fields


async def load_form(
    ctx: CallContext, model: str, view_id: int | None = None, *, include_display_only: bool = False
) -> FormView:
    """Return the view in which `model` is edited. `include_display_only` adds the fields that can't affect a save."""
    view_type, view_refs = ("form", ()) if view_id else get_model_rules(model).edit_view
    default_view = await _load_form_view(ctx, model, view_type, view_id, include_display_only=include_display_only)
    context_keys = (f"{view_type}_view_ref", f"{view_type.replace('list', 'tree')}_view_ref")
    for view_ref in view_refs:
        view_ctx = ctx.with_odoo_context(dict.fromkeys(context_keys, view_ref))
        view = await _load_form_view(view_ctx, model, view_type, None, include_display_only=include_display_only)
        if list(view.fields) != list(default_view.fields):  # Odoo returns the default view for an unknown `view_ref`.
            return view
    return default_view


async def load_line_form(ctx: CallContext, relation_field: Field, context: Json) -> FormView:
    """Return the view for lines that have no embedded view. `context` is the field's context, and may name a view."""
    view_refs = _get_view_refs(context)
    view_ctx = ctx.with_odoo_context(view_refs)
    if view_refs.keys() & {"list_view_ref", "tree_view_ref"}:
        return await _load_form_view(view_ctx, relation_field.relation, "list", None, include_display_only=False)
    return await load_form(view_ctx, relation_field.relation)


def _get_view_refs(context: Json) -> Json:
    return {key: value for key, value in context.items() if key.endswith("_view_ref")}


async def _load_form_view(
    ctx: CallContext, model: str, view_type: str, view_id: int | None, *, include_display_only: bool
) -> FormView:
    async def fetch_view() -> FormView:
        arch = await load_arch(ctx.odoo, model, view_type, view_id)
        return await _build_form_view(ctx, model, arch, 0, include_display_only=include_display_only)

    view_refs = tuple(sorted((key, str(value)) for key, value in _get_view_refs(ctx.odoo.context).items()))
    return await ctx.odoo.get_cached_metadata(
        ("form", model, view_type, view_id, view_refs, include_display_only), fetch_view
    )


async def _build_form_view(
    ctx: CallContext, model: str, arch: Element, depth: int, *, include_display_only: bool
) -> FormView:
    model_fields = await load_all_fields(ctx, model)
    nodes = _group_nodes_by_field(arch, model_fields)
    fields = {}
    for name, form_field in _select_fields(arch, model_fields, nodes, include_display_only).items():
        line_view = await _build_line_view(ctx, form_field, depth, include_display_only=include_display_only)
        if not form_field.field.rules.consumes_sequence:
            fields[name] = replace(form_field, line_view=line_view)
    dependency_fields = {path.partition(".")[0] for name in nodes for path in model_fields[name].depends}
    return FormView(model, fields, dependency_fields)


async def _build_line_view(
    ctx: CallContext, form_field: FormField, depth: int, *, include_display_only: bool
) -> FormView | None:
    arch = next((node.line_arch for node in form_field.nodes if node.line_arch is not None), None)
    if form_field.field.type != "one2many" or arch is None or depth >= MAX_SUBVIEW_DEPTH:
        return None
    return await _build_form_view(
        ctx, form_field.field.relation, arch, depth + 1, include_display_only=include_display_only
    )


def _group_nodes_by_field(arch: Element, model_fields: dict[str, Field]) -> dict[str, list[ViewField]]:
    nodes: dict[str, list[ViewField]] = defaultdict(list)
    for node in parse_view(arch).fields:
        if node.name in model_fields and node.name != "id" and not node.name.startswith(CHATTER_PREFIXES):
            nodes[node.name].append(node)
    return nodes


def _select_fields(
    arch: Element, model_fields: dict[str, Field], nodes: dict[str, list[ViewField]], include_display_only: bool
) -> dict[str, FormField]:
    """Return the fields that the form engine requests. `TOTAL_FIELDS` are included even if absent from `arch`."""
    referenced_names = _find_referenced_names(arch, (model_fields[name] for name in nodes))
    fields = {}
    for name in [*nodes, *(name for name in TOTAL_FIELDS if name in model_fields)]:
        form_field = FormField(model_fields[name], nodes.get(name) or [ViewField.create_invisible_node(name)])
        is_needed = include_display_only or _can_affect_save(form_field, referenced_names)
        if name in TOTAL_FIELDS or (is_needed and form_field.field.type not in WIDGET_ONLY_TYPES):
            fields[name] = form_field
    return fields


def _find_referenced_names(arch: Element, fields: Iterable[Field]) -> set[str]:
    """Return the identifiers in the view's `readonly`, `domain` and `context` attributes, and in field domains."""
    sources = [text for node in arch.iter() for key, text in node.items() if key in ("readonly", "domain", "context")]
    sources += [field.domain for field in fields if isinstance(field.domain, str)]
    return {identifier for source in sources for identifier in re.findall(r"\w+", source)}


def _can_affect_save(form_field: FormField, referenced_names: set[str]) -> bool:
    field = form_field.field
    return form_field.is_saved({}) or field.name in referenced_names or (form_field.has_onchange and field.stored)
