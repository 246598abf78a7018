"""Finds the rules on other buttons that cover a method call."""

from collections.abc import Iterable
from typing import Any

from app.changes.change import Change, RecordChange
from app.changes.rule_coverage.conditions import has_matching_record
from app.context.call_context import CallContext
from app.model_rules import get_model_rules, get_wizard_openers
from app.model_rules.conventions import REFERENCE_MODELS
from app.model_rules.mail import SERVER_ACTION_MODEL
from app.model_rules.transitions import READING_METHOD_PATTERN, Transition, get_transitions, is_listed_method
from app.odoo.metadata import get_persistent_models
from app.odoo.views import load_arch
from app.policy import defaults
from app.policy.syntax import OPERATIONS, matches_any_glob
from app.schema.button_rules import ButtonRule, find_transition_rules, find_workflow_rules, get_button_rules
from app.schema.fields import Field, load_all_fields
from app.schema.model_traits import is_wizard
from app.schema.unfiltered_buttons import load_known_buttons
from app.schema.views import load_list_and_menu_buttons, load_view_or_empty


async def find_method_coverage(
    ctx: CallContext, change: Change, call: RecordChange, opened_by: RecordChange | None
) -> list[tuple[str, ButtonRule]]:
    """Return the "model:method" of `call` with each rule that covers it without matching it."""
    method = change.request.method if change.request and change.request.model == call.model else call.action
    if method in OPERATIONS:
        return []
    rules = await _find_listed_rules(ctx, change, call, method)
    if change.has_caller_arguments and not _has_known_effect(call.model, method):
        for model in await _list_affected_models(ctx, call.model, method, opened_by):
            rules += await find_workflow_rules(ctx, model)
    return [(f"{call.model}:{method}", rule) for rule in rules if not _is_redundant(ctx, rule, call.model, method)]


def _is_redundant(ctx: CallContext, rule: ButtonRule, model: str, method: str) -> bool:
    """Return whether a rule under the same key matches `method`, or the wizard that `method` opens asks instead."""
    if rule.key == "ask" and method in get_model_rules(model).wizard_only_buttons:
        return True
    return matches_any_glob(getattr(ctx.policy, rule.key), f"{model}:{method}")


async def _find_listed_rules(ctx: CallContext, change: Change, call: RecordChange, method: str) -> list[ButtonRule]:
    """Return the rules on the transitions that `method` performs."""
    is_server_action = change.request and change.request.model == SERVER_ACTION_MODEL
    target, rules = f"{call.model}:{method}", []
    for transition in get_transitions(call.model):
        is_route = _has_foreign_route(transition, call.model) if is_server_action else transition.has_route(target)
        candidates = await find_transition_rules(ctx, transition) if is_route else []
        if candidates and await _meets_conditions(ctx, change, call, transition.get_conditions(target)):
            rules += candidates
    return rules


def _has_foreign_route(transition: Transition, model: str) -> bool:
    """Return whether a method of `model` always performs `transition` on another model. A server action may call it."""
    routes = (route for route in transition.routes if not transition.get_conditions(route))
    return model != transition.model and any(route.startswith(f"{model}:") for route in routes)


async def _meets_conditions(ctx: CallContext, change: Change, call: RecordChange, conditions: list[list[Any]]) -> bool:
    """Return whether `conditions` is empty, a record of `call` matches one, or `call` has arguments to override them.

    A `change` without a request is an outline, whose conditions are evaluated when it is planned.
    """
    if not conditions or not change.request:
        return not conditions
    if not call.ids or change.request.args[1:] or change.request.kwargs:
        return True
    return await has_matching_record(ctx, call.model, call.ids, conditions)


def _has_known_effect(model: str, method: str) -> bool:
    if method in defaults.MESSAGE_METHODS or READING_METHOD_PATTERN.fullmatch(method):
        return True
    is_opener = any(button.method == method for button in get_model_rules(model).wizard_openers)
    return is_opener or bool(get_wizard_openers(model)) or is_listed_method(model, method)


async def _list_affected_models(ctx: CallContext, model: str, method: str, opened_by: RecordChange | None) -> list[str]:
    """Return the models with rules on buttons, whose records the unlisted `method` may change unnoticed.

    A button shows what it does, and so does the wizard that it opens. Any other method may change its own records,
    their parent documents, or a wizard's target records.
    """
    relations = await _load_restricted_relations(ctx, model)
    if relations and await _is_dialog(ctx, model):
        return [] if await _is_form_button(ctx, opened_by) else _list_related_models(relations)
    models = _list_related_models(field for field in relations if field.required)
    models += [model] if get_button_rules(ctx.caller.policy, model) else []
    return [] if not models or await _is_button(ctx, model, method) else models


def _list_related_models(fields: Iterable[Field]) -> list[str]:
    return sorted({field.relation for field in fields})


async def _load_restricted_relations(ctx: CallContext, model: str) -> list[Field]:
    """Return the stored relations of `model` to models with rules on buttons, except `REFERENCE_MODELS`."""
    return [
        field
        for field in (await load_all_fields(ctx, model)).values()
        if field.stored and field.relation and not matches_any_glob(REFERENCE_MODELS, field.relation)
        if get_button_rules(ctx.caller.policy, field.relation)
    ]


async def _is_button(ctx: CallContext, model: str, method: str) -> bool:
    return any(button.name == method for button in await load_known_buttons(ctx, model))


async def _is_dialog(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is a wizard. If the user can't list the transient models, its form must have a footer."""
    if not await is_wizard(ctx, model):
        return False
    if await get_persistent_models(ctx.odoo):
        return True
    has_buttons = (await load_view_or_empty(ctx, model)).buttons
    return bool(has_buttons) and (await load_arch(ctx.odoo, model, "form", None)).find(".//footer") is not None


async def _is_form_button(ctx: CallContext, press: RecordChange | None) -> bool:
    """Return whether `press` is a button, and not an entry of the Action menu, which often repeats a button in bulk."""
    if not press:
        return False
    buttons = await load_list_and_menu_buttons(ctx, press.model)
    return not any(button.is_in_menu and button.name == press.action for button in buttons)
