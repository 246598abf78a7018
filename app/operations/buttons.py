"""Select the form button for a method name or a label, by the visibility rules of Odoo's form view."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from app import Json
from app.changes.methods import GENERIC_METHODS
from app.changes.side_effects import check_and_lock_records, get_fields_to_inspect
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import AmbiguousError, RejectedError
from app.model_rules.conventions import LIFECYCLE_FIELDS
from app.odoo.introspection import has_method
from app.policy import defaults
from app.rows.by_id import read_accessible_values
from app.rows.row_filter import get_row_reader
from app.schema import expressions
from app.schema.fields import Field, Model, get_relation_ids, load_all_fields, resolve_unchecked_path
from app.schema.label_rules import resolve_label_rules
from app.schema.unfiltered_buttons import load_unfiltered_form_buttons
from app.schema.views import Button, load_list_and_menu_buttons, load_view, load_view_or_empty


class SelectedButton(NamedTuple):
    """A visible button, with the rows that were read to evaluate its visibility."""

    button: Button
    context: Json  # The Odoo context that the form view would pass to the button.
    rows: list[Json]


def find_buttons(buttons: list[Button], name: str) -> list[Button]:
    """Return the `buttons` whose method, or else label, is `name`. A form often repeats a button for each state."""
    if method_matches := [button for button in buttons if button.name == name]:
        return method_matches
    label = name.strip().casefold()
    return [button for button in buttons if label in (button.label.casefold(), button.english_label.casefold())]


def get_permitted_method(ctx: CallContext, model: Model, buttons: list[Button]) -> str:
    """Return the first method of `buttons` that the policy allows, or the first method if all are denied.

    Buttons that share a label can be distinguished only after the record's state is read.
    """
    methods = [button.name for button in buttons]
    return next((method for method in methods if ctx.policy.is_action_allowed(model.name, method)), methods[0])


async def select_visible_button(
    ctx: WriteContext, model: Model, ids: list[int], candidates: list[Button], extra_fields: Sequence[str] = ()
) -> SelectedButton:
    """Lock the records `ids`, and return the button of `candidates` that is visible on every record."""
    await resolve_label_rules(ctx, model.name, candidates)
    form_buttons = (await load_view(ctx, model.name)).buttons
    fields = await load_all_fields(ctx, model.name)
    field_names = (_get_referenced_names([*form_buttons, *candidates]) | {"state"}) & fields.keys()
    await check_and_lock_records(ctx, model, get_permitted_method(ctx, model, candidates), ids)
    rows = await read_accessible_values(
        ctx, model, ids, [*field_names, *extra_fields, *get_fields_to_inspect(model, [])]
    )
    records = [_build_form_variables(ctx, fields, row) for row in rows]
    for record in records:
        _require_known_visibility(model, candidates, record)
    for record in records:
        _require_visible_candidate(model, candidates, form_buttons, record)
    button = _choose_button(candidates, records)
    context = expressions.evaluate_context(button.context, records[0] | build_active_context(model.name, ids))
    return SelectedButton(button, context, rows)


async def require_state_allows_method(ctx: WriteContext, model: Model, method: str, ids: list[int]) -> None:
    """Raise `RejectedError` if the state of a record hides every button of `method`.

    This includes a button that the user's groups hide. Visibility conditions that don't depend on the state are
    ignored, since they don't restrict an API call.
    """
    candidates = [
        replace(button, invisible_conditions=tuple(_get_state_conditions(model, button)))
        for button in await _load_method_buttons(ctx, model, method)
    ]
    if candidates and all(button.invisible_conditions for button in candidates):
        await select_visible_button(ctx, model, ids, candidates)


async def require_hidden_button_allows_method(ctx: WriteContext, model: Model, method: str, ids: list[int]) -> None:
    """Raise `RejectedError` if `method` is a button that the user's groups hide, and no user sees it on a record."""
    if method not in (*GENERIC_METHODS, *defaults.MESSAGE_METHODS) and (
        candidates := await _load_hidden_buttons(ctx, model, method)
    ):
        await select_visible_button(ctx, model, ids, candidates)


async def find_visible_buttons(ctx: CallContext, model: str, name: str) -> list[Button]:
    """Return the buttons with the name or label `name` in the user's form, or else in the list view and the menus."""
    form_buttons = find_buttons((await load_view_or_empty(ctx, model)).buttons, name)
    return form_buttons or find_buttons(await load_list_and_menu_buttons(ctx, model), name)


async def find_multi_record_buttons(ctx: CallContext, model: Model, label: str, rejected: list[Button]) -> list[Button]:
    """Return the list view's buttons and the menu entries with `label`, other than the single-record ones `rejected`.

    A menu entry may run any code, so a method that is known to only open the same wizards replaces it.
    """
    methods = {button.name for button in rejected}
    matches = find_buttons(await load_list_and_menu_buttons(ctx, model.name), label)
    buttons = [button for button in matches if button.name not in methods]
    if buttons and buttons[0].is_in_menu and (method := await _find_equivalent_opener(ctx, model, methods)):
        return [replace(buttons[0], name=method, is_action=False, is_in_menu=False)]
    return buttons


async def _find_equivalent_opener(ctx: CallContext, model: Model, methods: set[str]) -> str:
    """Return another method of `model` that only opens the same wizards as one of `methods`, or else ""."""
    wizards = {opener.method: opener.wizards for opener in model.rules.wizard_openers if opener.only_opens_wizard}
    expected = [wizards[method] for method in methods if wizards.get(method)]
    for method in wizards:
        if method not in methods and wizards[method] in expected and await has_method(ctx.odoo, model.name, method):
            return method
    return ""


def build_active_context(model: str, ids: list[int]) -> Json:
    """Return the `active_*` context keys that Odoo's web client sets for the records `ids`."""
    return {"active_model": model, "active_id": ids[0], "active_ids": ids} if ids else {}


async def build_skip_setup_dialog_context(ctx: CallContext, model: Model, button: Button, ids: list[int]) -> Json:
    """Return the context that skips the setup dialog of `button`, or {} if the caller has set that context key."""
    configured_path, context_key = model.rules.setup_prompts.get(button.name, ("", ""))
    if not context_key or context_key in ctx.odoo.context:
        return {}
    if not await resolve_unchecked_path(ctx, model.name, configured_path):
        return {}
    unconfigured_count = await get_row_reader(ctx, model.name).count_rows(
        [["id", "in", ids], [configured_path, "=", False]]
    )
    return {context_key: True} if unconfigured_count == len(ids) else {}


async def _load_method_buttons(ctx: CallContext, model: Model, method: str) -> list[Button]:
    """Return the buttons of `method` in the user's form, or else those that the form has for other users."""
    buttons = [button for button in (await load_view(ctx, model.name)).buttons if button.name == method]
    if buttons or method in defaults.MESSAGE_METHODS or not model.filter_existing_fields(*LIFECYCLE_FIELDS):
        return buttons
    return await _load_hidden_buttons(ctx, model, method)


async def _load_hidden_buttons(ctx: CallContext, model: Model, method: str) -> list[Button]:
    """Return the buttons of `method`, with one condition for each disjunct, since the user may not read every field."""
    return [
        replace(button, invisible_conditions=tuple(_list_disjuncts(button)))
        for button in await load_unfiltered_form_buttons(ctx, model.name)
        if button.name == method
    ]


def _list_disjuncts(button: Button) -> list[str]:
    return [term for condition in button.invisible_conditions for term in expressions.split_disjunction(condition)]


def _get_referenced_names(buttons: list[Button]) -> set[str]:
    """Return the variable names in the visibility conditions and the contexts of `buttons`."""
    names: set[str] = set()
    for button in buttons:
        for expression in (*button.invisible_conditions, button.context):
            names.update(expressions.parse_variable_names(expression))
    return names


def _build_form_variables(ctx: CallContext, fields: dict[str, Field], row: Json) -> Json:
    """Return the variables for view expressions: `row` with each many2one as an id, plus `context` and `uid`."""
    many2one_fields = (fields[name] for name in row if name in fields and fields[name].type == "many2one")
    ids = {field.name: next(iter(get_relation_ids(row[field.name], field)), False) for field in many2one_fields}
    return row | ids | {"context": ctx.odoo.context, "uid": ctx.user.id}


def _filter_visible_buttons(buttons: list[Button], record: Json) -> list[Button]:
    return [button for button in buttons if not button.is_hidden(record)]


def _get_state_conditions(model: Model, button: Button) -> list[str]:
    """Return the disjuncts of the invisibility conditions of `button` that depend on a lifecycle field."""
    state_fields = model.get_affected_fields(LIFECYCLE_FIELDS)
    return [term for term in _list_disjuncts(button) if expressions.parse_variable_names(term) & state_fields]


def _has_unknown_state_condition(model: Model, button: Button, record: Json) -> bool:
    values = (expressions.evaluate_expression(term, record) for term in _get_state_conditions(model, button))
    return any(value is expressions.UNKNOWN for value in values)


def _require_known_visibility(model: Model, candidates: list[Button], record: Json) -> None:
    """Raise `RejectedError` if every visible candidate depends on a state field that the user can't read."""
    visible = _filter_visible_buttons(candidates, record)
    if visible and all(_has_unknown_state_condition(model, button, record) for button in visible):
        raise RejectedError(
            f"This user can't read the fields that determine whether {visible[0].label or visible[0].name} is visible "
            f"on {model.name} {record['id']}, so it was not pressed."
        )


def _require_visible_candidate(
    model: Model, candidates: list[Button], form_buttons: list[Button], record: Json
) -> None:
    """Raise `RejectedError` if `record` hides every candidate.

    Many Odoo methods don't check the record's state, and rely on their button being hidden.
    """
    if _filter_visible_buttons(candidates, record):
        return
    state = f" (state: {record['state']})" if record.get("state") else ""
    visible = _filter_visible_buttons(form_buttons, record)
    alternatives = dict.fromkeys(f"{button.name} ({button.label})" for button in visible)
    raise RejectedError(
        f"Odoo does not offer {candidates[0].label or candidates[0].name} on {model.name} {record['id']} as it "
        f"is now{state}. Nothing was done. It offers: {', '.join(alternatives) or 'nothing'}."
    )


def _choose_button(candidates: list[Button], records: list[Json]) -> Button:
    """Return the first candidate visible on `records[0]`. Raise `AmbiguousError` if several methods are visible."""
    visible = [button for button in candidates if any(not button.is_hidden(record) for record in records)]
    methods = dict.fromkeys(button.name for button in visible)
    if len(methods) > 1:
        raise AmbiguousError(f"Several buttons are labelled {visible[0].label}. Use one of: {', '.join(methods)}.")
    return _filter_visible_buttons(visible, records[0])[0]
