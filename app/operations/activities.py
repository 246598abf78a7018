"""Plans an activity on a record."""

from dataclasses import replace
from typing import Any, override

from app import Json
from app.changes.change import RecordChange
from app.changes.verification import verify_stored_values
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.operations.messages import load_chatter_model, plan_chatter_method
from app.operations.plan import Plan, suppress_read_errors
from app.results import Result
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Model, load_all_fields
from app.values import dates
from app.values.lookup import resolve_refs_or_raise
from app.values.references import parse_ref

ACTIVITY_MODEL = "mail.activity"
RESULT_FIELDS = ["summary", "activity_type_id", "date_deadline", "user_id"]


class ActivityResult(Result):
    """The result of `odoo_schedule_activity`."""

    id: int
    """The activity"""
    summary: Any = None
    """Its summary, as stored"""
    activity_type_id: Any = None
    """Its type"""
    date_deadline: Any = None
    """The day on which it is due"""
    user_id: Any = None
    """The user who is to do it"""

    @override
    def get_records_by_model(self) -> dict[str, list[int]]:
        """Return the id of the activity."""
        return {"mail.activity": [self.id]}


async def plan_activity(
    ctx: WriteContext, model_name: str, record_id: int, *, summary: str, activity_type: str, due: str, user: str
) -> Plan[ActivityResult]:
    """Plan an activity on the record `record_id`. The default is a to-do for the caller that is due today."""
    model = await load_chatter_model(ctx, model_name, "activity_schedule", "activity_ids")
    # A role that may schedule activities may look up activity types and users, regardless of its `allow` rules.
    lookup_ctx = replace(ctx, caller=replace(ctx.caller, policy=ctx.policy.model_copy(update={"allow": ("*:*",)})))
    deadline = dates.format_odoo_date(dates.parse_date_or_datetime(ctx, due or "today"))
    user_id = await _resolve_internal_user(lookup_ctx, user) if user else ctx.user.id
    kwargs = {"summary": summary, "automated": False, "user_id": user_id, "date_deadline": deadline}
    kwargs |= await _resolve_activity_type(lookup_ctx, model, activity_type)
    plan = await plan_chatter_method(ctx, model, record_id, "activity_schedule", kwargs)
    return plan.map_result(lambda activity_id: _build_result(ctx, kwargs, activity_id))


async def _resolve_internal_user(ctx: CallContext, name: str) -> int:
    field = replace((await load_all_fields(ctx, ACTIVITY_MODEL))["user_id"], domain=[["share", "=", False]])
    [user_id] = await resolve_refs_or_raise(ctx, [parse_ref(field, name, {})])
    return user_id


async def _resolve_activity_type(ctx: CallContext, model: Model, name: str) -> Json:
    """Return the keyword argument for the activity type `name`, which must be generic or specific to `model`."""
    if not name:
        return {"act_type_xmlid": "mail.mail_activity_data_todo"}
    field = (await load_all_fields(ctx, ACTIVITY_MODEL))["activity_type_id"]
    model_path = "res_model" if "res_model" in await load_all_fields(ctx, field.relation) else "res_model_id.model"
    field = replace(field, domain=["|", [model_path.partition(".")[0], "=", False], [model_path, "=", model.name]])
    [type_id] = await resolve_refs_or_raise(ctx, [parse_ref(field, name, {})])
    return {"activity_type_id": type_id}


async def _build_result(ctx: WriteContext, kwargs: Json, activity_id: int) -> ActivityResult:
    fields = await load_all_fields(ctx, ACTIVITY_MODEL)
    expected = {name: value for name, value in kwargs.items() if name in fields}
    creation = RecordChange(ACTIVITY_MODEL, "create", after=expected, input_fields=tuple(expected))
    await verify_stored_values(ctx, [(creation, activity_id)])
    result = ActivityResult(id=activity_id)
    with suppress_read_errors(result):
        [row] = await get_unfiltered_row_reader(ctx, ACTIVITY_MODEL).read_rows([activity_id], RESULT_FIELDS)
        return ActivityResult(**row)
    return result
