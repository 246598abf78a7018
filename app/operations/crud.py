"""Plans the creation, update and deletion of records."""

from functools import partial
from typing import Any, override

from app import Json
from app.approvals.enforcement import authorize_change
from app.changes.change import Change, group_ids_by_model
from app.changes.intents import DeleteIntent, RecordValues, SaveIntent
from app.changes.transactions import split_into_transactions
from app.context.unit_of_work import WriteContext
from app.errors import NotFoundError, RejectedError
from app.operations.plan import DryRunResult, Plan, suppress_read_errors
from app.operations.preview import preview_values
from app.operations.result_paths import get_written_paths, load_created_paths
from app.queries.domains import check_domain
from app.queries.reading import add_record_urls, build_projection, read_records
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change


class CreateResult(DryRunResult):
    """The result of `odoo_create`."""

    truncatable_fields = ("records", "reached")

    ids: list[int] = []
    """The new records, in the order given"""
    records: list[Any] = []
    """Each new record as Odoo stored it, with its lines, totals and `url`; or with the `fields` asked for"""


class WriteResult(DryRunResult):
    """The result of `odoo_write`."""

    truncatable_fields = ("ids", "changes", "records", "reached")

    ids: list[int]
    """The records that were written"""
    changes: list[Any] = []
    """For each record, its `id` and the values `before` and `after`"""
    records: list[Any] = []
    """With `fields`, the records as they now are"""

    @property
    @override
    def record_ids(self) -> list[int]:
        """The ids of the written records."""
        return self.ids


class DeleteResult(DryRunResult):
    """The result of `odoo_unlink`."""

    truncatable_fields = ("ids", "names", "reached")

    ids: list[int]
    """The records that were deleted"""
    names: list[Any]
    """The records' names"""


async def plan_create(ctx: WriteContext, model: Model, records: list[Json], fields: list[str]) -> Plan[CreateResult]:
    """Plan the creation of `records` in one transaction. The result has the requested `fields`, or default fields."""
    await build_projection(ctx, model, fields)  # Rejects an invalid path before the write.
    change = await plan_change(ctx, SaveIntent(model, [RecordValues([], values) for values in records]))
    return Plan(
        ctx, change, partial(_execute_create, ctx, model, change, fields), partial(_preview_create, ctx, change)
    )


async def _preview_create(ctx: WriteContext, change: Change) -> CreateResult:
    records = [await preview_values(ctx, record_change, {}) for record_change in change.record_changes]
    return CreateResult(records=records, reached=group_ids_by_model(change.get_side_effects()))


async def _execute_create(ctx: WriteContext, model: Model, change: Change, fields: list[str]) -> CreateResult:
    applied = await apply_change(ctx, change)
    result = CreateResult(ids=applied.ids, reached=group_ids_by_model(change.get_side_effects()))
    with suppress_read_errors(result):
        paths = fields or await load_created_paths(ctx, model, change.record_changes)
        result.records = await add_record_urls(ctx, model.name, await read_records(ctx, model, result.ids, paths))
    return result


async def search_and_lock_ids(ctx: WriteContext, model: Model, domain: Any, expected_count: int | None) -> list[int]:
    """Lock the records that match `domain`, and return the ids that still match after the locks are acquired."""
    ctx.policy.check_action(model.name, "write")
    checked_domain, reader = await check_domain(ctx, model, domain), get_row_reader(ctx, model.name)
    ids = await reader.search_ids(checked_domain, limit=ctx.policy.max_records_with_approval + 1, order="id")
    if len(ids) > ctx.policy.max_records_with_approval:
        ctx.policy.check_record_count(await reader.count_rows(checked_domain))
    await ctx.work.lock_records((model.name, record_id) for record_id in ids)
    ids = await reader.search_ids([["id", "in", ids], *checked_domain], order="id") if ids else []

    if expected_count is not None and len(ids) != expected_count:
        raise RejectedError(
            f"The domain matches {len(ids)} records, not the {expected_count} of `expect`. Nothing was changed."
        )
    if not ids:
        raise NotFoundError(f"No {model.name} matches the domain, so nothing was changed.")
    return ids


async def plan_write(
    ctx: WriteContext, model: Model, records: list[RecordValues], fields: list[str]
) -> Plan[WriteResult]:
    """Plan the update of `records`. The result has the old and new values, and the requested `fields`."""
    await build_projection(ctx, model, fields)  # Rejects an invalid path before the write.
    ids = [record_id for record in records for record_id in record.ids]
    change = await plan_change(ctx, SaveIntent(model, records))
    execute = partial(_execute_write, ctx, model, change, ids, fields)
    return Plan(ctx, change, execute, partial(_preview_write, ctx, model, change, ids))


async def _preview_write(ctx: WriteContext, model: Model, change: Change, ids: list[int]) -> WriteResult:
    old_records = await read_records(ctx, model, ids, get_written_paths(model, change.record_changes))
    new_values = {}
    for record_change in change.record_changes:
        for row in record_change.before:
            new_values[row["id"]] = await preview_values(ctx, record_change, row)
    new_records = [record | new_values[record["id"]] for record in old_records]
    changes = _diff_records(change, old_records, new_records)
    return WriteResult(ids=ids, changes=changes, reached=group_ids_by_model(change.get_side_effects()))


async def _execute_write(
    ctx: WriteContext, model: Model, change: Change, ids: list[int], fields: list[str]
) -> WriteResult:
    paths = get_written_paths(model, change.record_changes)
    old_records = await read_records(ctx, model, ids, paths)

    await authorize_change(ctx, change)
    for transaction in await split_into_transactions(ctx, change):
        await apply_change(ctx, transaction)

    result = WriteResult(ids=ids, reached=group_ids_by_model(change.get_side_effects()))
    with suppress_read_errors(result):
        result.changes = _diff_records(change, old_records, await read_records(ctx, model, ids, paths))
        result.records = await read_records(ctx, model, ids, fields) if fields else []
    return result


def _diff_records(change: Change, old_records: list[Json], new_records: list[Json]) -> list[Json]:
    input_fields = {name for record_change in change.record_changes for name in record_change.input_fields}
    return [
        _diff_record(old_record, new_record, input_fields)
        for old_record, new_record in zip(old_records, new_records, strict=True)
    ]


def _diff_record(old_record: Json, new_record: Json, input_fields: set[str]) -> Json:
    """Return the old and new values of `input_fields`, and of every other field that differs."""
    names = [
        name
        for name in old_record | new_record
        if name != "id" and (name in input_fields or old_record.get(name) != new_record.get(name))
    ]
    before = {name: old_record[name] for name in names if name in old_record}
    after = {name: new_record[name] for name in names if name in new_record}
    return {"id": old_record["id"], "before": before, "after": after}


async def plan_delete(ctx: WriteContext, model: Model, ids: list[int]) -> Plan[DeleteResult]:
    """Plan the deletion of the records with `ids`, in one transaction."""
    change = await plan_change(ctx, DeleteIntent(model, list(dict.fromkeys(ids))))
    return Plan(ctx, change, partial(_execute_delete, ctx, change), partial(_preview_delete, change))


async def _preview_delete(change: Change) -> DeleteResult:
    return _build_delete_result(change, group_ids_by_model(change.get_side_effects()))


async def _execute_delete(ctx: WriteContext, change: Change) -> DeleteResult:
    await apply_change(ctx, change)
    result = _build_delete_result(change, {})
    with suppress_read_errors(result):
        for model, ids in group_ids_by_model(change.get_side_effects()).items():
            remaining_ids = await get_row_reader(ctx, model, active_test=False).search_ids([["id", "in", ids]])
            if deleted_ids := sorted(set(ids) - set(remaining_ids)):
                result.reached[model] = deleted_ids
    return result


def _build_delete_result(change: Change, side_effect_ids: dict[str, list[int]]) -> DeleteResult:
    [deletion] = change.record_changes
    names = [row["display_name"] for row in deletion.before]
    return DeleteResult(ids=deletion.ids, names=names, reached=side_effect_ids)
