"""The `deny` and `ask` rules that name a button, and the buttons and transitions that each of them restricts."""

from typing import NamedTuple

from app.context.call_context import ENGLISH, CallContext
from app.model_rules.transitions import READING_METHOD_PATTERN, STATE_FIELDS, Transition, get_transitions
from app.policy import Policy, defaults
from app.policy.syntax import OPERATIONS, can_be_label, matches_any_glob, matches_label
from app.schema.fields import load_all_fields
from app.schema.label_rules import find_labelled_buttons
from app.schema.unfiltered_buttons import load_known_buttons
from app.schema.views import load_view_or_empty

# Every model has these methods, so a rule on one of them says nothing about the model's workflow.
COMMON_METHODS = (
    "copy",
    "name_create",
    "action_archive",
    "action_unarchive",
    "toggle_active",
    *defaults.MESSAGE_METHODS,
)


class ButtonRule(NamedTuple):
    """A rule under the role's `key`, whose `action` is a glob of a method name or of a label."""

    key: str
    model_glob: str
    action: str

    @property
    def text(self) -> str:
        """The rule as the policy file has it."""
        return f"{self.model_glob}:{self.action}"


def get_button_rules(policy: Policy, model: str | None = None) -> list[ButtonRule]:
    """Return the rules that name a button of `model`, or of any model if it is None. `deny` rules are first."""
    rules = (ButtonRule(key, *rule.split(":", 1)) for key in ("deny", "ask") for rule in getattr(policy, key))
    return [
        rule
        for rule in rules
        if rule.action not in (*OPERATIONS, "*") and (model is None or matches_any_glob((rule.model_glob,), model))
    ]


async def find_transition_rules(ctx: CallContext, transition: Transition) -> list[ButtonRule]:
    """Return the rules that name a button of `transition`."""
    rules = get_button_rules(ctx.caller.policy, transition.model)
    return [rule for rule in rules if await _names_transition(ctx, rule, transition)]


async def find_workflow_rules(ctx: CallContext, model: str) -> list[ButtonRule]:
    """Return the rules that name a button of `model` that may change its records."""
    return [rule for rule in get_button_rules(ctx.caller.policy, model) if await _names_workflow(ctx, rule, model)]


async def find_unlisted_workflow_rules(ctx: CallContext, model: str) -> list[ButtonRule]:
    """Return the rules of `find_workflow_rules` that name no listed transition, so that their effect is unknown."""
    rules = await find_workflow_rules(ctx, model)
    for transition in get_transitions(model):
        if transition.model == model:
            rules = [rule for rule in rules if not await _names_transition(ctx, rule, transition)]
    return rules


async def load_state_fields(ctx: CallContext, model: str) -> set[str]:
    """Return the names of the fields in which `model` stores its workflow state."""
    statusbars = {node.name for node in (await load_view_or_empty(ctx, model)).fields if node.is_statusbar}
    fields = (await load_all_fields(ctx, model)).values()
    return {field.name for field in fields if field.type == "selection" and field.name in (*STATE_FIELDS, *statusbars)}


async def is_transition_field(ctx: CallContext, model: str, name: str) -> bool:
    """Return whether a rule on a button can cover a write of the field `name`."""
    is_listed = any(transition.has_field(f"{model}:{name}") for transition in get_transitions(model))
    return is_listed or name in await load_state_fields(ctx, model)


async def _names_transition(ctx: CallContext, rule: ButtonRule, transition: Transition) -> bool:
    if any(matches_any_glob((rule.action,), method) for method in transition.methods):
        return True
    if not can_be_label(rule.action) and not rule.action.isdecimal():
        return False
    names = await _find_button_names(ctx, rule, transition.model)
    return not names.isdisjoint({*transition.methods, *await _find_action_names(ctx, transition)})


async def _find_action_names(ctx: CallContext, transition: Transition) -> list[str]:
    """Return the names of the action buttons and menu entries that have one of the labels of `transition`."""
    buttons = await load_known_buttons(ctx.with_odoo_context({"lang": ENGLISH}), transition.model)
    return [
        button.name
        for button in buttons
        if button.is_action and any(matches_label(label, button.label) for label in transition.labels)
    ]


async def _names_workflow(ctx: CallContext, rule: ButtonRule, model: str) -> bool:
    is_literal = "*" not in rule.text  # It may name a button that only other users see.
    names = await _find_button_names(ctx, rule, model) or ({rule.action} if is_literal else set())
    return any(name not in COMMON_METHODS and not READING_METHOD_PATTERN.fullmatch(name) for name in names)


async def _find_button_names(ctx: CallContext, rule: ButtonRule, model: str) -> set[str]:
    buttons = [
        button for button in await load_known_buttons(ctx, model) if matches_any_glob((rule.action,), button.name)
    ]
    if can_be_label(rule.action):
        buttons += await find_labelled_buttons(ctx, model, rule.action)
    return {button.name for button in buttons}
