"""Resolves the rules that name a button by its label to rules that name its method, in `ctx.resolved_rules`.

The policy then checks only method names, so a rule holds however the caller names the button. A rule on a
button also holds for the wizard that the button opens.
"""

from collections.abc import Sequence
from typing import NamedTuple

from app.context.call_context import ENGLISH, CallContext
from app.errors import AccessDeniedError, ForbiddenError, NotFoundError
from app.model_rules import get_wizard_openers
from app.odoo.metadata import get_installed_languages, load_action
from app.odoo.view_sources import can_read_view_sources
from app.policy import Policy, defaults
from app.policy.syntax import (
    ACTION_RULE_KEYS,
    OPERATIONS,
    ResolvedRule,
    can_be_label,
    is_label,
    matches_any_glob,
    matches_label,
)
from app.schema.fields import load_all_fields
from app.schema.model_traits import has_chatter, is_wizard
from app.schema.unfiltered_buttons import load_known_buttons
from app.schema.views import Button, load_visible_buttons


class LabelRule(NamedTuple):
    """A rule under the role's `key` whose action may be a label."""

    key: str
    model_glob: str
    label: str


async def resolve_label_rules(ctx: CallContext, model: str, extra_buttons: Sequence[Button] = ()) -> None:
    """Add a rule for each button of `model` or of `extra_buttons` whose label a rule names.

    This sends no request if no label rule applies to `model`.
    """
    for rule in _get_label_rules(ctx.caller.policy, model):
        buttons = await find_labelled_buttons(ctx, model, rule.label) + _filter_by_label(extra_buttons, rule.label)
        ctx.resolved_rules.update(ResolvedRule(rule.key, f"{model}:{button.name}") for button in buttons)


async def resolve_method_rules(ctx: CallContext, model: str, method: str, action: str) -> None:
    """Apply the `deny` and `ask` rules that name `method`, or may name it, to its policy action `action`."""
    await resolve_label_rules(ctx, model)
    if method != action:  # A generic method, such as `action_archive`, whose change has the action `write`.
        ctx.policy.check_deny_rules(model, method)
        if matches_any_glob(ctx.policy.ask, f"{model}:{method}"):
            ctx.resolved_rules.add(ResolvedRule("ask", f"{model}:{action}"))
    elif method not in defaults.MESSAGE_METHODS:
        for rule in _get_label_rules(ctx.caller.policy, model):
            if rule.key in ("deny", "ask") and await _may_name_hidden_button(ctx, rule, model, method):
                _apply_unresolved_rule(ctx, rule, method)
        await _apply_opener_rules(ctx, model, method)


async def find_labelled_buttons(ctx: CallContext, model: str, label: str) -> list[Button]:
    """Return the buttons of `model` that have `label` in English, or else in any other installed language."""
    if buttons := await _find_buttons_in_language(ctx, model, label, ENGLISH):
        return buttons
    for language in await get_installed_languages(ctx.odoo):
        buttons += await _find_buttons_in_language(ctx, model, label, language)
    return buttons


async def _find_buttons_in_language(ctx: CallContext, model: str, label: str, language: str) -> list[Button]:
    return _filter_by_label(await load_known_buttons(ctx.with_odoo_context({"lang": language}), model), label)


def _filter_by_label(buttons: Sequence[Button], label: str) -> list[Button]:
    return [
        button for button in buttons if matches_label(label, button.label) or matches_label(label, button.english_label)
    ]


def _get_label_rules(policy: Policy, model: str) -> list[LabelRule]:
    rules = (LabelRule(key, *rule.split(":", 1)) for key in ACTION_RULE_KEYS for rule in getattr(policy, key))
    return [rule for rule in rules if can_be_label(rule.label) and matches_any_glob((rule.model_glob,), model)]


async def _may_name_hidden_button(ctx: CallContext, rule: LabelRule, model: str, method: str) -> bool:
    """Return whether `rule` and `method` may name the same button, since the user's views have neither."""
    if rule.model_glob != model or not is_label(rule.label) or await can_read_view_sources(ctx.odoo):
        return False
    if await find_labelled_buttons(ctx, model, rule.label):
        return False
    return all(button.name != method for button in await load_visible_buttons(ctx, model))


def _apply_unresolved_rule(ctx: CallContext, rule: LabelRule, method: str) -> None:
    if rule.key == "deny":
        hint = ctx.policy.format_resolution_hint("replace that label in `deny` with the button's method name")
        raise ForbiddenError(
            f"The role {ctx.policy.name} denies {rule.model_glob}:{rule.label}. This user's views have no button with "
            f"that label, so it may be {method}. {hint}"
        )
    ctx.resolved_rules.add(ResolvedRule(rule.key, f"{rule.model_glob}:{method}"))


async def _apply_opener_rules(ctx: CallContext, wizard: str, method: str) -> None:
    """Apply the `deny` and `ask` rules on a button that opens `wizard` to its `method`, if `wizard` is transient.

    A caller can create a wizard without pressing its button. This sends no request unless a rule names a button.
    """
    model_globs = _get_button_rule_models(ctx.caller.policy)
    if not model_globs or not await is_wizard(ctx, wizard):
        return
    for opener in await _list_restricted_openers(ctx, wizard, model_globs):
        if matches_any_glob(ctx.policy.deny, opener):
            hint = ctx.policy.format_resolution_hint("replace that button in `deny` with the model of its wizard")
            raise ForbiddenError(f"The role {ctx.policy.name} denies {opener}, which may open {wizard}. {hint}")
        ctx.resolved_rules.add(ResolvedRule("ask", f"{wizard}:{method}"))


def _get_button_rule_models(policy: Policy) -> tuple[str, ...]:
    rules = (rule.split(":", 1) for rule in (*policy.deny, *policy.ask))
    return tuple(model_glob for model_glob, action in rules if action not in (*OPERATIONS, "*"))


async def _list_restricted_openers(ctx: CallContext, wizard: str, model_globs: tuple[str, ...]) -> list[str]:
    """Return the `model:button` of each button that may open `wizard`, and that a `deny` or `ask` rule matches."""
    methods = (opener.split(":") for opener in get_wizard_openers(wizard))
    openers = [f"{model}:{name}" for model, name in methods if await _is_restricted(ctx, model, name, model_globs)]
    relations = {field.relation for field in (await load_all_fields(ctx, wizard)).values() if field.relation}
    for model in sorted(relations):
        if matches_any_glob(model_globs, model) and await has_chatter(ctx, model):
            actions = dict.fromkeys(button.name for button in await load_known_buttons(ctx, model) if button.is_action)
            openers += [
                f"{model}:{action}"
                for action in actions
                if await _is_restricted(ctx, model, action, model_globs) and await _may_open(ctx, action, wizard)
            ]
    return openers


async def _is_restricted(ctx: CallContext, model: str, button: str, model_globs: tuple[str, ...]) -> bool:
    if not matches_any_glob(model_globs, model):
        return False
    await resolve_label_rules(ctx, model)
    return matches_any_glob((*ctx.policy.deny, *ctx.policy.ask), f"{model}:{button}")


async def _may_open(ctx: CallContext, action: str, wizard: str) -> bool:
    """Return whether `action` opens `wizard`. An action that the user can't load may open any unlisted wizard."""
    try:
        return (await load_action(ctx.odoo, action)).get("res_model") == wizard
    except AccessDeniedError, NotFoundError:
        return not get_wizard_openers(wizard)
