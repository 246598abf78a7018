"""Applies a `deny` or `ask` rule on a button to the other methods and the field values that may have its effect.

`model_rules/transitions.toml` lists them for Odoo's own apps. A method that is neither listed nor a button is covered
too, and so is the state field, so that a rule also holds in a custom app.
"""

from dataclasses import replace

from app.changes.change import Change, CoveredAction, RecordChange
from app.changes.rule_coverage.methods import find_method_coverage
from app.changes.rule_coverage.values import find_restricted_fields, find_value_coverage
from app.context.call_context import CallContext
from app.errors import ForbiddenError
from app.policy import Policy
from app.schema.button_rules import ButtonRule, get_button_rules


async def apply_covering_rules(ctx: CallContext, change: Change, opened_by: RecordChange | None = None) -> Change:
    """Return `change` with `covered_actions` for its `ask` rules. Raise `ForbiddenError` if a `deny` rule covers it.

    `opened_by` is the button whose wizard `change` submits. This sends no request unless a rule names a button.
    """
    if not get_button_rules(ctx.caller.policy):
        return change
    restricted_fields = await find_restricted_fields(ctx, change)
    record_changes = []
    for record_change in change.record_changes:
        coverage = await find_method_coverage(ctx, change, record_change, opened_by)
        coverage += await find_value_coverage(ctx, record_change, restricted_fields)
        record_changes.append(replace(record_change, covered_actions=_enforce_rules(ctx.policy, coverage)))
    return replace(change, record_changes=record_changes)


def _enforce_rules(policy: Policy, coverage: list[tuple[str, ButtonRule]]) -> tuple[CoveredAction, ...]:
    """Raise for the first `deny` rule of `coverage`, or return its `ask` rules. An exact `open` rule lifts either."""
    coverage = [(target, rule) for target, rule in dict.fromkeys(coverage) if target not in policy.open]
    for target, rule in coverage:
        if rule.key == "deny":
            hint = policy.format_resolution_hint(f'add "{target}" to `open`')
            raise ForbiddenError(f"The role {policy.name} denies {rule.text}, and {target} may have its effect. {hint}")
    return tuple(CoveredAction(target, rule.text) for target, rule in coverage)
