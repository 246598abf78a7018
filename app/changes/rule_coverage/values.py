"""Finds the rules on buttons that cover the values of a create or a write."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from app.changes.change import Change, RecordChange
from app.changes.rule_coverage.conditions import has_matching_record
from app.context.call_context import CallContext
from app.model_rules.transitions import NEGATIVE_OPERATORS, Transition, get_transitions
from app.odoo.metadata import fetch_default_values
from app.schema.button_rules import (
    ButtonRule,
    find_transition_rules,
    find_unlisted_workflow_rules,
    get_button_rules,
    load_state_fields,
)
from app.schema.fields import load_all_fields


class FieldRule(NamedTuple):
    """A rule that covers the values of a field that perform `transition`, or every value if it is None."""

    rule: ButtonRule
    transition: Transition | None


type RestrictedFields = dict[tuple[str, str], list[FieldRule]]


async def find_restricted_fields(ctx: CallContext, change: Change) -> RestrictedFields:
    """Return the rules that may cover each field that `change` writes, by model and field name."""
    writes_by_field = defaultdict(list)
    for write in _list_writes(change):
        for name in write.after:
            writes_by_field[write.model, name].append(write)
    return {field: await _find_field_rules(ctx, *field, writes) for field, writes in writes_by_field.items()}


async def find_value_coverage(
    ctx: CallContext, root: RecordChange, restricted_fields: RestrictedFields
) -> list[tuple[str, ButtonRule]]:
    """Return each "model:field" that `root` or a descendant writes, with each rule that covers its value."""
    return [
        (f"{write.model}:{name}", rule)
        for write in root.iter_tree()
        for name in write.after
        for rule, transition in restricted_fields[write.model, name]
        if await _is_covered_value(ctx, write, name, transition)
    ]


def _list_writes(change: Change) -> list[RecordChange]:
    """Return all record changes of `change`. A copy has the `ids` of its source, whose relations it inherits."""
    root_writes = change.record_changes
    if change.request and change.request.method == "copy":
        root_writes = [replace(write, ids=change.request.args[0]) for write in root_writes]
    return [write for root in root_writes for write in root.iter_tree()]


async def _find_field_rules(ctx: CallContext, model: str, name: str, writes: list[RecordChange]) -> list[FieldRule]:
    rules = [
        FieldRule(rule, transition)
        for transition in get_transitions(model)
        if transition.has_field(f"{model}:{name}")
        for rule in await find_transition_rules(ctx, transition)
        if await _meets_conditions(ctx, model, writes, transition.get_conditions(f"{model}:{name}"))
    ]
    if get_button_rules(ctx.caller.policy, model) and name in await load_state_fields(ctx, model):
        rules += [FieldRule(rule, None) for rule in await find_unlisted_workflow_rules(ctx, model)]
    return rules


async def _meets_conditions(
    ctx: CallContext, model: str, writes: list[RecordChange], conditions: list[list[Any]]
) -> bool:
    """Return whether `conditions` is empty, or a record of `writes` matches one."""
    matches_new_record = any(operator in NEGATIVE_OPERATORS for _, operator, _ in conditions)
    if not conditions or (matches_new_record and any(write.action == "create" for write in writes)):
        return True
    ids = [record_id for write in writes for record_id in write.ids]
    return await has_matching_record(ctx, model, ids, conditions)


async def _is_covered_value(ctx: CallContext, write: RecordChange, name: str, transition: Transition | None) -> bool:
    value = write.after[name]
    if value is None:  # The values of an outline are unknown.
        return False
    if transition and not await _performs_transition(ctx, transition, write.model, name, value):
        return False
    return write.action != "create" or value != await _fetch_default_value(ctx, write.model, name)


async def _performs_transition(ctx: CallContext, transition: Transition, model: str, name: str, value: Any) -> bool:
    target = f"{model}:{name}"
    if target not in transition.references:
        return transition.has_value(target, value)
    relation, conditions = (await load_all_fields(ctx, model))[name].relation, [transition.references[target]]
    key = ("transition reference", transition.model, target, value)
    return bool(value and await ctx.cache.get(key, lambda: has_matching_record(ctx, relation, [value], conditions)))


async def _fetch_default_value(ctx: CallContext, model: str, name: str) -> Any:
    values = await ctx.cache.get(("default value", model, name), lambda: fetch_default_values(ctx.odoo, model, [name]))
    return values.get(name, False)
