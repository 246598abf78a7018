"""Validates the rules of `allow`, `deny`, `ask` and `open`."""

import re
from contextlib import suppress

from app.changes.methods import GENERIC_METHODS
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, format_suggestions
from app.odoo.introspection import has_method, search_column
from app.odoo.metadata import get_installed_languages
from app.odoo.view_sources import can_read_view_sources
from app.operations.execute_kw import METHOD_NAME_PATTERN, is_read_method
from app.operations.policy_validation.findings import Problem, is_misspelling, suggest_names
from app.operations.policy_validation.models import can_list_all_models, check_model, expand_model_glob
from app.policy.syntax import OPERATIONS, WITHOUT_UNDO_ACTION, can_be_label, is_label
from app.schema.button_rules import is_transition_field
from app.schema.fields import load_all_fields
from app.schema.label_rules import find_labelled_buttons
from app.schema.unfiltered_buttons import load_known_buttons
from app.schema.views import Button

MAX_SUGGESTION_MODELS = 3
MAX_UNFILTERED_MODELS = 20  # The number of models whose views are loaded for one glob, if views can't be searched.
# The action for which an operator may write each of these words.
OPERATION_SYNONYMS = {
    **{operation: operation for operation in OPERATIONS},
    **{f"{operation}s": operation for operation in OPERATIONS},
    "delete": "unlink",
    "remove": "unlink",
    "update": "write",
    "edit": "write",
    "print": "report",
    "duplicate": "copy",
    "archive": "action_archive",
    "unarchive": "action_unarchive",
}


async def check_action_rule(ctx: CallContext, key: str, model: str, action: str) -> Problem | None:
    """Return the problem of the rule `model:action` under `key`, or None. Both parts may be globs."""
    if "*" not in model and (problem := await check_model(ctx, model)):
        return problem
    if "*" in action or action in OPERATIONS or (key, action) == ("open", WITHOUT_UNDO_ACTION):
        return None
    return await _check_action(ctx, key, model, action)


async def _check_action(ctx: CallContext, key: str, model: str, action: str) -> Problem | None:
    if is_read_method(action):
        return Problem(f"The policy checks {action} as the action `read`, so this rule has no effect.")
    models = await expand_model_glob(ctx, model) if "*" in model else [model]
    if not models or await _has_button(ctx, models, action):
        return None
    if await _has_field(ctx, models, action):
        return await _check_field_action(ctx, key, model, action)
    # Every model has the method `update`, which the default policy closes. Only `open` has a use for that name.
    if (key == "open" or action != "update") and await _has_method(ctx, models, action):
        return None
    return await _build_unknown_action_problem(ctx, model, models, action)


async def _check_field_action(ctx: CallContext, key: str, model: str, name: str) -> Problem | None:
    """Return the problem of a rule whose action is the field `name`. In `open`, it lifts the rules on buttons."""
    if key == "open" and "*" not in model and await is_transition_field(ctx, model, name):
        return None
    return Problem(f"{name} is a field of {model}. List fields in `hidden_fields` or `open_fields`.")


async def _has_field(ctx: CallContext, models: list[str], name: str) -> bool:
    """Return whether `name` is a field of one of the first `models`. `has_method` can't tell a field from a method."""
    for model in models[:MAX_SUGGESTION_MODELS]:
        with suppress(AccessDeniedError):
            if name in await load_all_fields(ctx, model):
                return True
    return False


async def _has_button(ctx: CallContext, models: list[str], action: str) -> bool:
    """Return whether `action` is the name or the label of a button of one of `models`."""
    for model in models if len(models) == 1 else await _filter_models_by_view_text(ctx, models, action):
        if any(button.name == action for button in await load_known_buttons(ctx, model)):
            return True
        if can_be_label(action) and await find_labelled_buttons(ctx, model, action):
            return True
    return False


async def _filter_models_by_view_text(ctx: CallContext, models: list[str], text: str) -> list[str]:
    """Return the `models` that may have `text` in a view or in a menu entry, which saves loading all their views."""
    if not await can_read_view_sources(ctx.odoo):
        return models[:MAX_UNFILTERED_MODELS]
    pattern = re.sub(r"\W+", "%", text)
    matches: set[str] = set()
    for language in await get_installed_languages(ctx.odoo):
        odoo = ctx.odoo.with_context(lang=language)
        view_models = await search_column(odoo, "ir.ui.view", [["arch_db", "ilike", pattern]], "model")
        bindings = await search_column(odoo, "ir.actions.actions", [["name", "ilike", pattern]], "binding_model_id")
        model_ids = [binding[0] for binding in bindings or () if binding]
        menu_models = await search_column(odoo, "ir.model", [["id", "in", model_ids]], "model")
        matches.update(view_models or (), menu_models or ())
    return [model for model in models if model in matches]


async def _has_method(ctx: CallContext, models: list[str], action: str) -> bool:
    if not METHOD_NAME_PATTERN.fullmatch(action) or (is_label(action) and len(models) > 1):
        return False
    for model in models:
        if await has_method(ctx.odoo, model, action):
            return True
    return False


async def _build_unknown_action_problem(ctx: CallContext, model_glob: str, models: list[str], action: str) -> Problem:
    buttons = [button for model in models[:MAX_SUGGESTION_MODELS] for button in await load_known_buttons(ctx, model)]
    candidates = _list_action_candidates(buttons)
    synonym = OPERATION_SYNONYMS.get(action.casefold())
    suggestion = format_suggestions([synonym]) if synonym else suggest_names(action, candidates)
    # Odoo shows no buttons of a model that the account can't read, so there a synonym may be a button's label.
    if (synonym and buttons) or await _is_absence_certain(ctx, model_glob, action, candidates):
        return Problem(f"{model_glob} has no action, method or button {action}.{suggestion}")
    message = (
        f"The service's account sees no button or method {action} on {model_glob}, though other users may.{suggestion}"
    )
    return Problem(message, is_error=False)


def _list_action_candidates(buttons: list[Button]) -> list[str]:
    methods = (button.name for button in buttons if not button.is_action)
    return [*OPERATIONS, *GENERIC_METHODS, *methods, *(button.label for button in buttons if button.label)]


async def _is_absence_certain(ctx: CallContext, model_glob: str, action: str, candidates: list[str]) -> bool:
    """Return whether `action` can't be on a model or in a view that Odoo hides from the account."""
    if await can_read_view_sources(ctx.odoo):
        return True
    if "*" in model_glob and not await can_list_all_models(ctx):
        return is_misspelling(action, OPERATIONS)
    return not can_be_label(action) or is_misspelling(action, candidates)
