"""Finds the records that a button or a wizard deletes."""

from app.changes.change import RecordChange
from app.changes.related_records import collect_related_ids, read_existing_fields, search_matching_ids
from app.context.call_context import CallContext
from app.odoo.domains import Domain
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Model, load_all_fields, resolve_unchecked_path
from app.schema.model_traits import is_model_readable

ALLOCATION_MODEL = "hr.leave.allocation"
MIN_VERSION_DELETING_ALLOCATIONS = 18


async def find_method_deletions(ctx: CallContext, model: Model, method: str, ids: list[int]) -> list[RecordChange]:
    """Return the deletions that the `deletion_rule` of `model` declares for calling `method` on the records `ids`."""
    rule = model.rules.deletion_rule
    if not rule or method not in rule.methods or (await ctx.odoo.get_server_info()).major < rule.min_version:
        return []
    deletions = []
    for path in rule.paths:
        target_model, target_ids = await _fetch_path_targets(ctx, model.name, ids, path)
        if deleted_ids := await search_matching_ids(ctx, target_model, target_ids, *rule.conditions):
            deletions.append(RecordChange(target_model, "unlink", deleted_ids))
    return deletions


async def guard_departure_wizard(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the deletion of the time off allocations that start after the departure in the wizards `ids`."""
    version = (await ctx.odoo.get_server_info()).major
    if version < MIN_VERSION_DELETING_ALLOCATIONS or not await is_model_readable(ctx, ALLOCATION_MODEL):
        return []
    fields = await load_all_fields(ctx, model.name)
    employee_field = fields.get("employee_ids") or fields["employee_id"]
    deletions = []
    for row in await read_existing_fields(ctx, model.name, ids, [employee_field.name, "departure_date"]):
        employee_ids = collect_related_ids([row], employee_field)
        domain: Domain = [["employee_id", "in", employee_ids], ["date_from", ">", row["departure_date"]]]
        if allocation_ids := await get_unfiltered_row_reader(ctx, ALLOCATION_MODEL).search_ids(domain, order="id"):
            deletions.append(RecordChange(ALLOCATION_MODEL, "unlink", allocation_ids))
    return deletions


async def _fetch_path_targets(ctx: CallContext, model: str, ids: list[int], path: str) -> tuple[str, list[int]]:
    """Return the model and the ids that the relation `path` leads to from `ids`. A missing field yields no ids."""
    fields = await resolve_unchecked_path(ctx, model, path)
    for field in fields or ():
        ids = collect_related_ids(await read_existing_fields(ctx, model, ids, [field.name]), field)
        model = field.relation
    return model, ids if fields else []
