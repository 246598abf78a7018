"""Runs the model-specific guards declared in `app.model_rules`, and the guards that apply to every model."""

from collections.abc import Awaitable, Callable

from app.changes.change import RecordChange
from app.changes.guards.bank_accounts import guard_contact_hierarchy, guard_payees
from app.changes.guards.contacts import guard_company_contacts, guard_contact_details
from app.changes.guards.deletions import find_method_deletions, guard_departure_wizard
from app.changes.guards.merges import (
    guard_contact_merge_wizard,
    guard_lead_conversion_wizard,
    guard_lead_mass_conversion_wizard,
    guard_lead_merge,
    guard_lead_merge_wizard,
)
from app.changes.guards.scripts import guard_scripts
from app.changes.guards.templates import guard_templates
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.model_rules import MethodGuard, WriteGuard
from app.policy.rules import matches_any_glob
from app.schema.fields import Field, Model

WRITE_GUARDS: dict[WriteGuard, Callable[[CallContext, Model, list[RecordInput]], Awaitable[None]]] = {
    WriteGuard.COMPANY_CONTACT: guard_company_contacts,
    WriteGuard.CONTACT_HIERARCHY: guard_contact_hierarchy,
}
METHOD_GUARDS: dict[MethodGuard, Callable[[CallContext, Model, list[int]], Awaitable[list[RecordChange]]]] = {
    MethodGuard.CONTACT_MERGE_WIZARD: guard_contact_merge_wizard,
    MethodGuard.DEPARTURE_WIZARD: guard_departure_wizard,
    MethodGuard.LEAD_MERGE: guard_lead_merge,
    MethodGuard.LEAD_MERGE_WIZARD: guard_lead_merge_wizard,
    MethodGuard.LEAD_CONVERSION_WIZARD: guard_lead_conversion_wizard,
    MethodGuard.LEAD_MASS_CONVERSION_WIZARD: guard_lead_mass_conversion_wizard,
}


async def run_field_guards(ctx: CallContext, model: Model, field: Field, record_inputs: list[RecordInput]) -> None:
    """Add the side effects and restrictions of writing `field` to `record_inputs`. Every input must write `field`."""
    guard_scripts(field, record_inputs)
    await guard_templates(ctx, model, field, record_inputs)
    await guard_contact_details(ctx, field, record_inputs)


async def run_write_guards(ctx: CallContext, model: Model, record_inputs: list[RecordInput]) -> None:
    """Add the side effects that depend on several fields of `model` to `record_inputs`."""
    await guard_payees(ctx, model, record_inputs)
    for guard in model.rules.write_guards:
        await WRITE_GUARDS[guard](ctx, model, record_inputs)


async def run_method_guards(ctx: CallContext, model: Model, method: str, ids: list[int]) -> list[RecordChange]:
    """Return the side effects of calling `method` on the records `ids`, or raise if a guard denies the call."""
    side_effects = await find_method_deletions(ctx, model, method, ids)
    for method_glob, guard in model.rules.method_guards.items():
        if matches_any_glob((method_glob,), method):
            side_effects += await METHOD_GUARDS[guard](ctx, model, ids)
    return side_effects
