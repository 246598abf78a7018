"""Tools that call methods and press buttons."""

from dataclasses import replace
from typing import Any, override

from fastmcp.tools import tool
from pydantic import Field

from app import Json
from app.audit import AuditTarget
from app.changes.methods import parse_leading_ids
from app.context.call_context import CallContext
from app.data_io.reports import render_report_action
from app.errors import InvalidInputError
from app.mcp.annotations import DESTRUCTIVE_OPEN_WORLD
from app.mcp.arguments import BaseArguments, DryRunArguments, Ids, ReadBackFields, WriteArguments
from app.mcp.call import Call
from app.operations.call_method import plan_method_or_button
from app.operations.execute_kw import call_read_method, is_read_method, plan_execute_kw
from app.operations.method_result import MethodResult
from app.operations.plan import PagePreviewResult, Plan
from app.operations.wizards.flow import NeedsInputResult, WizardFlow, WizardInput
from app.operations.wizards.outline import WizardOutline
from app.operations.wizards.repository import PendingWizardRepository
from app.queries.raw_reads import RawResult
from app.queries.reading import build_projection
from app.schema.fields import load_model


class ExecuteKwArguments(WriteArguments):
    """The arguments of `odoo_execute_kw`."""

    model: str
    method: str
    args: list[Any] = Field([], description="Positional; for a method of records, the list of ids comes first")
    kwargs: Json = Field({}, description="Named arguments")

    @property
    @override
    def changes_data(self) -> bool:
        """False for the generic methods that only read."""
        return not is_read_method(self.method)

    @property
    def method_kwargs(self) -> Json:
        """`kwargs` without its `context`."""
        return {name: value for name, value in self.kwargs.items() if name != "context"}

    @override
    def get_audit_target(self) -> AuditTarget:
        """Return the audit target. Without an `ids` parameter, the ids are parsed from `args[0]`."""
        target = super().get_audit_target()
        return replace(target, ids=target.ids or parse_leading_ids(self.args))

    @override
    def get_odoo_context(self) -> Json:
        """Return `context` merged with `kwargs.context`. Raise `InvalidInputError` if a key has conflicting values."""
        inner = self.kwargs.get("context") or {}
        if not isinstance(inner, dict) or any(inner.get(key, value) != value for key, value in self.context.items()):
            raise InvalidInputError("`kwargs.context` must be an object that agrees with `context`.")
        return self.context | inner


@tool(name="odoo_execute_kw", title="Call Odoo's API", annotations=DESTRUCTIVE_OPEN_WORLD)
async def odoo_execute_kw(arguments: ExecuteKwArguments, call: Call) -> Plan[RawResult]:
    """Odoo's execute_kw, with its raw results; datetimes are UTC. The other tools usually take fewer calls.
    Example: {"arguments":{"model":"res.partner","method":"search_read","args":[[],["id","name"]],
    "kwargs":{"limit":10}}}
    """
    return await plan_execute_kw(
        call.write_ctx, arguments.model, arguments.method, arguments.args, arguments.method_kwargs
    )


class WizardArguments(BaseArguments):
    values: Json = Field({}, description="Values that differ from the wizard's defaults")
    button: str = Field("", description='Name or label of the button that completes it, or "primary"')
    token: str = Field("", description="From a needs_input result")
    model: str = Field("", description="If an error asks")


class CallMethodArguments(DryRunArguments, ExecuteKwArguments):
    """The arguments of `odoo_call_method`."""

    method: str = Field(description="A button's name or label, or a method's name")
    ids: Ids = Field([], description="The records to act on")
    args: list[Any] = Field([], description="Further positional arguments")
    fields: ReadBackFields = []
    wizard: WizardArguments = Field(WizardArguments(), description="Completes the wizard, if one opens")

    @property
    @override
    def changes_data(self) -> bool:
        """False for a dry run, and for the generic methods that only read."""
        return not (self.dry_run or is_read_method(self.method))

    @property
    def wizard_input(self) -> WizardInput:
        """The `wizard` argument."""
        return WizardInput(**self.wizard.model_dump())

    async def load_wizard_outline(self, ctx: CallContext) -> WizardOutline:
        """Return the outline of the wizard that `method` opens."""
        return await WizardOutline.load(ctx, await load_model(ctx, self.model), self.method, self.wizard_input)


@tool(name="odoo_call_method", title="Press a button", annotations=DESTRUCTIVE_OPEN_WORLD)
async def odoo_call_method(
    arguments: CallMethodArguments, call: Call
) -> Plan[MethodResult | NeedsInputResult] | RawResult | PagePreviewResult:
    """Press a button on records, as a person would: action_confirm, button_validate, "Create Invoice", action_post,
    action_register_payment, or any that odoo_describe_model lists. The Action and Print menus count too ("Merge").
    Gives the new state, the documents `created`, a printed `file`, and any `mail` with whether it went.
    If a wizard opens, `status` is needs_input and the work is NOT done: call again with `wizard.token`.
    To accept a wizard in the first call, add "wizard":{"button":"primary"}, with any `values`.
    To deliver a part, or what is out of stock, first write the quantity on the delivery's stock.move lines.
    Example: {"arguments":{"model":"sale.order","ids":[7],"method":"Create Invoice"}}
    """
    ctx, method, ids = call.write_ctx, arguments.method, arguments.ids
    model = await load_model(ctx, arguments.model)
    await build_projection(ctx, model, arguments.fields)  # Rejects an invalid path before the write.
    wizard_input = arguments.wizard_input
    repository = PendingWizardRepository(call.service.encrypted_store, ctx.caller.name)
    flow = WizardFlow(ctx, model, repository, wizard_input, arguments.fields, arguments.dry_run)
    if wizard_input.token:
        plan = await flow.plan_wizard_from_token(method, arguments.get_audit_target().ids)
    elif is_read_method(method) and arguments.dry_run:
        plan = Plan.from_result(ctx, MethodResult(result=None))
    elif is_read_method(method):
        args = [ids, *arguments.args] if ids else arguments.args
        result = await call_read_method(ctx, model, method, args, arguments.method_kwargs)
        return result.model_copy(update={"status": "done"})
    else:
        plan = await plan_method_or_button(flow, method, ids, arguments.args, arguments.method_kwargs)
        if plan.follow_up_arguments and arguments.dry_run:
            plan = await _predict_wizard_submission(plan, arguments)

    async def attach_report(result: MethodResult | NeedsInputResult) -> MethodResult | NeedsInputResult:
        if isinstance(result, MethodResult) and result.report_action:
            result.file = await render_report_action(ctx, call.file_store, result.report_action)
        return result

    return plan.map_result(attach_report)


async def _predict_wizard_submission[T](plan: Plan[T], arguments: CallMethodArguments) -> Plan[T]:
    """Check the wizard's input for a dry run, and return `plan` with the submission as a predicted change."""
    outline = await arguments.load_wizard_outline(plan.ctx)
    await outline.check_input()
    return replace(plan, predicted_changes=plan.predicted_changes or await outline.build_submission())
