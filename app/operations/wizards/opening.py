"""Chains a button press and its wizard, so that the two together need at most one approval."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from app.approvals.formatting import DisplayValue, RecordFormatter, build_arguments_section
from app.approvals.summary import ApprovalRequiredError
from app.changes.authorization import find_approval_reasons
from app.changes.change import Change
from app.context.approval_gate import ApprovedScope
from app.errors import InvalidInputError
from app.operations.client_actions import is_wizard_action
from app.operations.plan import Plan
from app.operations.wizards.flow import ButtonResult, NeedsInputResult, WizardFlow
from app.operations.wizards.outline import WizardOutline
from app.operations.wizards.primary_button import describe_primary_button
from app.operations.wizards.repository import WizardOpener
from app.schema.fields import Model
from app.storage import compute_digest


async def chain_wizard(
    flow: WizardFlow, press: Plan[Any], opener: WizardOpener, plan_next: Callable[[Any], Awaitable[Plan[ButtonResult]]]
) -> Plan[ButtonResult]:
    """Return a plan that executes `press`, and then the plan that `plan_next` builds from its return value."""
    change, arguments = press.change, flow.input.get_submitted_arguments()
    if change and _only_opens_wizard(flow.model, change):
        if flow.is_dry_run and not arguments:
            return Plan.from_result(press.ctx, NeedsInputResult())
        return await _defer_approval(press, change, opener).chain_plan(plan_next, arguments)
    plan = await press.chain_plan(plan_next, arguments)
    return _extend_approval_to_input(flow, plan, change) if change and arguments else plan


def _only_opens_wizard(model: Model, change: Change) -> bool:
    """Return whether `change` calls one of `wizard_only_buttons` with only record ids, and has no side effects."""
    request, [record_change] = change.request, change.record_changes
    if not request or request.method not in model.rules.wizard_only_buttons:
        return False
    return list(request.args) == [record_change.ids] and not (request.kwargs or record_change.side_effects)


def _defer_approval(press: Plan[Any], change: Change, opener: WizardOpener) -> Plan[Any]:
    """Return `press`, with its approval reasons moved to the submission of the wizard that `opener` opens.

    The approval page can then display the wizard's actual values. If an approved page already describes `change`,
    the press is checked against that page instead.
    """
    policy, gate, journal = press.ctx.policy, press.ctx.work.approval_gate, press.ctx.work.journal

    async def open_wizard() -> Any:
        if not gate.has_approval and find_approval_reasons(policy, [change], journal):
            opener.ids = change.record_changes[0].ids
            gate.mark_change_approved(change.approval_key)
        entry_count = len(journal.entries)
        returned = await press.execute()
        if is_wizard_action(returned):  # The response confirms that the press has committed nothing to report.
            del journal.entries[entry_count:]
        return returned

    return replace(press, execute=open_wizard)


def _extend_approval_to_input(flow: WizardFlow, plan: Plan[ButtonResult], press: Change) -> Plan[ButtonResult]:
    """Return `plan`, in which an approval of `press` also covers the wizard input that its page displayed."""
    gate, journal = plan.ctx.work.approval_gate, plan.ctx.work.journal

    async def execute_with_input() -> ButtonResult:
        if gate.input_fingerprint and gate.input_fingerprint == _compute_fingerprint(await _resolve_names(flow, press)):
            gate.scope = ApprovedScope(frozenset(press.get_existing_records()), has_displayed_arguments=True)
            journal.exempt_records |= gate.scope.records
        try:
            return await plan.execute()
        except ApprovalRequiredError as error:
            if not journal.entries:  # The page displays `press`, and not the wizard.
                names = await _resolve_names(flow, press)
                error.review.sections += [build_arguments_section(names)] if names else []
                error.review.input_fingerprint = _compute_fingerprint(names)
            raise

    return replace(plan, execute=execute_with_input)


async def _resolve_names(flow: WizardFlow, press: Change) -> list[DisplayValue]:
    """Return the button and the records that the wizard's input identifies. Raise if a value is invalid."""
    method = press.record_changes[0].action
    buttons = await describe_primary_button(flow.ctx, flow.model.name, method, flow.input.button)
    return [*buttons, *await _resolve_records(flow, method)]


async def _resolve_records(flow: WizardFlow, method: str) -> list[DisplayValue]:
    """Return the record that each name or id in the wizard's values identifies."""
    if not flow.input.values:
        return []
    outline = await _load_outline(flow, method)
    records = {
        (lookup.name or str(lookup.record_id), (lookup.model, lookup.record_id))
        for lookup in await outline.check_input()
        if lookup.record_id
    }
    return await RecordFormatter(flow.ctx).format_resolved_names(records)


async def _load_outline(flow: WizardFlow, method: str) -> WizardOutline:
    """Return the outline of the wizard that `method` may open. Its model is known if the rules list exactly one."""
    models = _list_wizard_models(flow.model, method)
    if len(models) == 1:
        with suppress(InvalidInputError):  # Some Odoo versions lack the wizard.
            return await WizardOutline.load(flow.ctx, flow.model, method, flow.input._replace(model=models[0]))
    return await WizardOutline.load(flow.ctx, flow.model, method, flow.input)


def _list_wizard_models(model: Model, method: str) -> list[str]:
    return [wizard for button in model.rules.wizard_openers if button.method == method for wizard in button.wizards]


def _compute_fingerprint(names: list[DisplayValue]) -> str:
    return compute_digest(repr([(name.label, name.after) for name in names]))
