"""Plans a method call or a button press, and passes any wizard that it opens to `WizardFlow`."""

from dataclasses import replace
from typing import Any

from app import Json
from app.changes.intents import MethodCall
from app.changes.methods import GENERIC_METHODS, is_generic_method, parse_leading_ids
from app.changes.side_effects import lock_and_read_records
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import InvalidInputError
from app.operations.button_press import SingleRecordError, UnreadableActionError, plan_button_press
from app.operations.buttons import (
    build_active_context,
    build_skip_setup_dialog_context,
    find_buttons,
    find_multi_record_buttons,
    require_hidden_button_allows_method,
    select_visible_button,
)
from app.operations.client_actions import is_wizard_action
from app.operations.execute_kw import build_intent, plan_intent, require_existing_method
from app.operations.method_result import build_method_result
from app.operations.parameters import parse_record_ids
from app.operations.plan import Plan
from app.operations.relation_snapshot import RelationSnapshot, get_tracked_relation_fields
from app.operations.wizards.flow import ButtonResult, WizardFlow
from app.operations.wizards.opening import chain_wizard
from app.operations.wizards.repository import PendingWizard, Wizard, WizardOpener
from app.rows.by_id import find_rows
from app.schema.fields import Model
from app.schema.views import Button, load_list_and_menu_buttons, load_view, load_view_or_empty
from app.values.references import is_id


async def plan_method_or_button(
    flow: WizardFlow, method: str, ids: list[int], args: list[Any], kwargs: Json
) -> Plan[ButtonResult]:
    """Plan the call of `method`, which is a button's name or label, or the name of a method that may change data."""
    ctx, model = flow.ctx, flow.model
    if checkpoint := ctx.work.job.resume_checkpoint:
        return await flow.plan_pending_wizard(PendingWizard.model_validate(checkpoint))
    flow = replace(flow, method_names=(method.strip().casefold(),))
    buttons = await _find_matching_buttons(ctx, model, method, ids, args)
    if not ids and (buttons or await _starts_with_ids(ctx, model, method, args)):
        if not args:
            raise InvalidInputError(f"{method} is a button of {model.name}. Give the records' `ids`.")
        ids, args = parse_record_ids(args[0], method), args[1:]
    ids = list(dict.fromkeys(ids))
    if buttons and ids:
        return await _plan_form_or_list_button(flow, method, buttons, ids, args, kwargs)
    return await _plan_method(flow, method, ids, args, kwargs)


async def _find_matching_buttons(
    ctx: CallContext, model: Model, method: str, ids: list[int], args: list[Any]
) -> list[Button]:
    """Return the form buttons that match `method`, or else the matching list view and menu buttons."""
    if method in GENERIC_METHODS:
        return []
    load_form_view = load_view if ids or parse_leading_ids(args) else load_view_or_empty
    buttons = find_buttons((await load_form_view(ctx, model.name)).buttons, method)
    if ids and not buttons:
        return find_buttons(await load_list_and_menu_buttons(ctx, model.name), method)
    return buttons


async def _starts_with_ids(ctx: CallContext, model: Model, method: str, args: list[Any]) -> bool:
    """Return True if `args[0]` is a list of existing ids. Odoo's API doesn't expose whether `method` takes ids."""
    first = args[0] if args else None
    if not first or not isinstance(first, list) or not all(map(is_id, first)):
        return False
    return method in GENERIC_METHODS or len(await find_rows(ctx, model, first, [])) == len(set(first))


async def _plan_method(
    flow: WizardFlow, method: str, ids: list[int], args: list[Any], kwargs: Json
) -> Plan[ButtonResult]:
    ctx, model, action = flow.ctx, flow.model, GENERIC_METHODS.get(method, method)
    intent = await build_intent(ctx, model, method, [ids, *args] if ids else args, kwargs)
    snapshot = None
    if ids:
        await require_hidden_button_allows_method(ctx, model, method, ids)
        await lock_and_read_records(ctx, model, action, ids, [])
        snapshot = await RelationSnapshot.capture(ctx, model, ids)
    context = ctx.odoo.context | build_active_context(model.name, ids)
    opener = WizardOpener(model=model.name, button=action, ids=[])
    plan = await plan_intent(ctx, model, intent)
    if flow.is_dry_run:
        await require_existing_method(ctx, model, action)
    return await chain_wizard(
        flow, plan, opener, lambda returned: _plan_wizard_or_result(flow, returned, context, snapshot, opener)
    )


async def _plan_form_or_list_button(
    flow: WizardFlow, name: str, candidates: list[Button], ids: list[int], args: list[Any], kwargs: Json
) -> Plan[ButtonResult]:
    """Plan a button of `candidates`. If it rejects several `ids`, press the list's button with the label `name`."""
    plan = await _plan_button(flow, candidates, ids, args, kwargs)

    async def press_either_button() -> ButtonResult:
        try:
            return await plan.execute()
        except SingleRecordError:
            if not (list_buttons := await find_multi_record_buttons(flow.ctx, flow.model, name, candidates)):
                raise
        return await (await _plan_button(flow, list_buttons, ids, args, kwargs)).execute()

    return replace(plan, execute=press_either_button)


async def _plan_button(
    flow: WizardFlow, candidates: list[Button], ids: list[int], args: list[Any], kwargs: Json
) -> Plan[ButtonResult]:
    ctx, model = flow.ctx, flow.model
    relation_names = [field.name for field in await get_tracked_relation_fields(ctx, model)]
    button, button_context, rows = await select_visible_button(ctx, model, ids, candidates, relation_names)
    button_names = (name.casefold() for name in (button.name, button.label, button.english_label))
    flow = replace(flow, method_names=(*flow.method_names, *button_names))
    ctx.work.journal.button = button.label if button.is_action else button.name
    snapshot = await RelationSnapshot.capture(ctx, model, ids, rows)
    ctx = ctx.with_odoo_context(button_context | await build_skip_setup_dialog_context(ctx, model, button, ids))
    press = await _plan_press_with_fallback(
        ctx, button, MethodCall(model, button.name, ids, args, kwargs, locked_rows=rows), flow.input.model
    )

    action = GENERIC_METHODS[button.name] if is_generic_method(model, button.name) else button.name
    opener = WizardOpener(model=model.name, button=action, ids=[] if press.change else ids)
    context = ctx.odoo.context | build_active_context(model.name, ids)
    return await chain_wizard(
        flow, press, opener, lambda returned: _plan_wizard_or_result(flow, returned, context, snapshot, opener)
    )


async def _plan_press_with_fallback(
    ctx: WriteContext, button: Button, call: MethodCall, wizard_model: str
) -> Plan[Any]:
    """Plan the press of `button`. If the user can't load the button's action, assume a wizard of `wizard_model`."""
    try:
        plan = await plan_button_press(ctx, button, call)
    except UnreadableActionError:
        if not wizard_model:
            raise
        return Plan.from_result(ctx, {"res_model": wizard_model, "target": "new"})

    async def press_button() -> Any:
        try:
            returned = await plan.execute()
        except InvalidInputError as error:
            if len(call.ids) == 1 or "Expected singleton" not in error.message:
                raise
            raise await _build_singleton_error(ctx, call.model, button) from None
        return None if returned is False else returned  # The web client treats False as "no action".

    return replace(plan, execute=press_button)


async def _build_singleton_error(ctx: CallContext, model: Model, button: Button) -> SingleRecordError:
    list_buttons = await load_list_and_menu_buttons(ctx, model.name)
    labels = ", ".join(f"{other.name} ({other.label})" for other in list_buttons if other.label)
    return SingleRecordError(
        f"{button.label or button.name} takes one record at a time, so nothing was done. Give each "
        f"its own step in odoo_batch, or use one of the list's buttons: {labels or 'none'}."
    )


async def _plan_wizard_or_result(
    flow: WizardFlow, returned: Any, context: Json, snapshot: RelationSnapshot | None, opener: WizardOpener
) -> Plan[ButtonResult]:
    """Plan the wizard if `returned` is a wizard action. Otherwise return a plan that yields the method's result."""
    ctx, model = flow.ctx, flow.model
    if is_wizard_action(returned):
        return await flow.plan_new_wizard(Wizard.from_action(returned, context, opener), snapshot)
    creations = (entry for entry in ctx.work.journal.entries if entry.action == "create")
    copy_ids = [record_id for entry in creations for record_id in entry.ids]
    opened_ids = {model.name: copy_ids} if copy_ids else {}
    result = await build_method_result(ctx, model, returned, snapshot, opened_ids, flow.result_fields)
    if flow.input.values:
        result.add_note("Odoo opened no wizard, so `wizard.values` were not used.")
    return Plan.from_result(ctx, result)
