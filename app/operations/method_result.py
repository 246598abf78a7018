"""Builds the result of a method call: the new state of the target records, and the created documents."""

from typing import Any, Literal

import pydantic

from app import Json
from app.changes.change import group_ids_by_model
from app.context.journal import JournalEntry
from app.context.unit_of_work import WriteContext
from app.operations.client_actions import ReportAction, is_report_action, summarize_action
from app.operations.plan import suppress_read_errors
from app.operations.relation_snapshot import RelationSnapshot
from app.results import Result
from app.rows.redaction import UnredactedValue
from app.schema.fields import Model


class MethodResult(Result):
    """The result of `odoo_call_method` once the method or its wizard has completed."""

    truncatable_fields = ("records", "created", "reached", "gone")

    status: Literal["done"] = "done"
    """`done`, or `needs_input` while a wizard waits for its answers"""
    result: Any
    """What the method returned, or where its action leads"""
    records: list[Any] | None = None
    """The records in brief as they now are, with any `fields`"""
    created: dict[str, list[Any]] = {}
    """The documents that appeared, by model, each with its `url`"""
    file: Json = {}
    """What the button printed"""
    answered: str = ""
    """The wizard that this call completed"""
    report_action: ReportAction | None = pydantic.Field(None, exclude=True)
    reached: dict[str, list[int]] = {}
    """The ids of further records that a wizard's values or the method's arguments named, by model"""
    gone: list[int] = []
    """The records that were deleted, or put out of the user's reach"""


async def build_method_result(
    ctx: WriteContext,
    model: Model,
    returned: Any,
    snapshot: RelationSnapshot | None,
    opened_ids: dict[str, list[int]],
    fields: list[str],
) -> MethodResult:
    """Return the result for the return value `returned`, and add the created documents to the journal.

    `snapshot` was captured before the call, and is None for a method without records. `opened_ids` are the records
    that a wizard's action opens or that the method created, by model.
    """
    ids = snapshot.ids if snapshot else []
    report_action = ReportAction(returned, model.name, ids) if is_report_action(returned) else None
    value = summarize_action(returned) if snapshot or report_action else returned
    result = MethodResult(result=UnredactedValue(model.name, value), report_action=report_action)
    if snapshot:
        await _add_record_details(ctx, result, snapshot, opened_ids, fields)
    return result


async def _add_record_details(
    ctx: WriteContext,
    result: MethodResult,
    snapshot: RelationSnapshot,
    opened_ids: dict[str, list[int]],
    fields: list[str],
) -> None:
    entries = ctx.work.journal.entries
    result.reached = group_ids_by_model(
        entry for entry in entries if entry.is_side_effect and entry.ids != snapshot.ids
    )
    with suppress_read_errors(result):
        result.records, related_ids = await snapshot.fetch_current_records(fields)
        result.gone = sorted(set(snapshot.ids) - {record["id"] for record in result.records})
        result.created = await snapshot.find_created_records(related_ids, opened_ids)
    for model, documents in result.created.items():
        entries.append(JournalEntry(model, "create", [document["id"] for document in documents]))
