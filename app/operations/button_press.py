"""Plans a button press as Odoo's web client performs it: by calling a method or loading an action."""

from typing import Any

from app.changes.intents import MethodCall, ServerAction
from app.changes.methods import is_generic_method
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError
from app.odoo.metadata import list_reports, load_action
from app.operations.buttons import build_active_context
from app.operations.execute_kw import build_intent, plan_intent
from app.operations.plan import Plan
from app.schema.views import Button


class UnreadableActionError(InvalidInputError):
    """The user lacks access to the action that a button references."""


class SingleRecordError(InvalidInputError):
    """A button that takes one record was pressed on several, and Odoo has rolled the request back."""


async def plan_button_press(ctx: WriteContext, button: Button, call: MethodCall) -> Plan[Any]:
    """Plan the press of `button`. Executing the plan returns the method's return value or an action.

    `ctx` has the button's Odoo context, and `call` has the records and arguments.
    """
    model = call.model
    if button.is_action:
        return await _plan_action(ctx.with_odoo_context(build_active_context(model.name, call.ids)), button, call)
    if is_generic_method(model, button.name):
        return await plan_intent(
            ctx, model, await build_intent(ctx, model, button.name, [call.ids, *call.args], call.kwargs)
        )
    return await plan_intent(ctx, model, call)


async def _plan_action(ctx: WriteContext, button: Button, call: MethodCall) -> Plan[Any]:
    """Plan an action `button`. Only a server action is a change. Any other action is returned as the result."""
    model = call.model
    ctx.policy.check_action(model.name, button.name)
    for report in await list_reports(ctx.odoo):
        if str(report["id"]) == button.name:
            return Plan.from_result(ctx, report | {"type": "ir.actions.report"})
    try:
        action = await load_action(ctx.odoo, button.name)
    except AccessDeniedError, NotFoundError:
        raise UnreadableActionError(
            f"With an API key, this user can't look up what {button.label} does, as they could with a password. If it "
            "opens a wizard, name that too, "
            'as in "wizard": {"model": "sale.advance.payment.inv"} for invoicing an order.'
        ) from None
    if action["type"] != "ir.actions.server":
        return Plan.from_result(ctx, action)
    if button.is_in_menu:
        ctx.policy.check_server_action(model.name, button.name, str(action.get("xml_id")).rpartition(".")[2])
    return await plan_intent(ctx, model, ServerAction(model, button.name, call.ids, action["id"]))
