"""Turns an intent into a `Change`, without writing to Odoo."""

from app.changes.authorization import check_action_allowed, check_change_allowed
from app.changes.change import Change, ChangeKind, RecordChange
from app.changes.intents import (
    DeleteIntent,
    Intent,
    MethodCall,
    RestoreIntent,
    SaveIntent,
    ServerAction,
    TransientRequest,
)
from app.changes.methods import plan_method_call
from app.changes.properties import convert_properties
from app.changes.rule_coverage import apply_covering_rules
from app.changes.side_effects import build_action_change, build_record_changes
from app.changes.validation import build_resolved_inputs, finish_validation
from app.context.unit_of_work import WriteContext
from app.forms.engine import run_forms
from app.odoo.channels import RpcRequest
from app.undo.restore import build_restore_inputs

ESTIMATED_RECORD_BYTES = 16_000  # For one record's input, form state, and values before and after.


async def plan_change(ctx: WriteContext, intent: Intent) -> Change:
    """Return the `Change` for `intent`, with its existing records locked. Raise if the policy denies the change."""
    match intent:
        case SaveIntent():
            change = await _plan_save(ctx, intent)
        case DeleteIntent(model, ids, kind):
            deletion = await build_action_change(ctx, model, "unlink", ids, ["display_name"])
            request = RpcRequest(model.name, "unlink", [ids], {})
            change = Change(model.name, [deletion], ctx.odoo.context, request, kind=kind)
        case RestoreIntent(model, revisions):
            inputs = await build_restore_inputs(ctx, revisions)
            change = Change(model.name, await build_record_changes(ctx, inputs), ctx.odoo.context, kind=ChangeKind.UNDO)
        case MethodCall():
            change = await plan_method_call(ctx, intent)
        case ServerAction(model, button, ids, action_id):
            request = RpcRequest("ir.actions.server", "run", [[action_id]], {})
            change = Change(model.name, [await build_action_change(ctx, model, button, ids)], ctx.odoo.context, request)
        case TransientRequest(model, request):
            change = Change(
                model, [RecordChange(model, "report")], ctx.odoo.context, request, kind=ChangeKind.TRANSIENT
            )
    check_change_allowed(ctx.policy, change)
    return await apply_covering_rules(ctx, change, intent.opened_by if isinstance(intent, MethodCall) else None)


async def _plan_save(ctx: WriteContext, save: SaveIntent) -> Change:
    model = save.model
    for record in save.records:
        check_action_allowed(ctx.policy, model.name, "write" if record.ids else "create", record.ids)
    await ctx.memory.reserve_bytes(ESTIMATED_RECORD_BYTES * sum(len(record.ids) or 1 for record in save.records))
    if save.use_form:
        ctx = ctx.with_odoo_context(model.rules.save_context)
    inputs = await build_resolved_inputs(ctx, model, save.records, lock_records=save.lock_records)
    if save.before_form:
        await save.before_form(inputs)
    if save.use_form:
        inputs = await run_forms(ctx, model, inputs, save.view_id, lock_records=save.lock_records)
    else:
        await finish_validation(ctx, inputs)
    await convert_properties(ctx, [node for root in inputs for node in root.iter_tree()])
    if save.handle_errors:
        save.handle_errors(inputs)
    return Change(model.name, await build_record_changes(ctx, inputs), ctx.odoo.context, kind=save.kind)
