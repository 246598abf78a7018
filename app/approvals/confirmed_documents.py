"""Requires approval to delete a document that was ever posted or confirmed, or to remove the evidence of that."""

from collections import defaultdict
from collections.abc import Sequence

from app.approvals.document_history import find_confirmed_ids, get_evidence_fields
from app.changes.authorization import ApprovalReason
from app.changes.change import Change, ChangeKind, RecordChange, group_ids_by_model
from app.changes.related_records import read_existing_fields
from app.context.call_context import CallContext
from app.model_rules import get_model_rules
from app.model_rules.mail import HISTORY_MESSAGE_FIELDS, HISTORY_MESSAGE_TYPES, MESSAGE_MODEL
from app.schema.fields import load_all_fields

DELETION_REASON = "This would delete a document that was posted or confirmed"
EVIDENCE_REASON = "This would change the history of a document that was posted or confirmed"
MAX_LISTED_IDS = 10


async def find_confirmed_document_reasons(ctx: CallContext, changes: Sequence[Change]) -> list[ApprovalReason]:
    """Return the reasons for the confirmed documents that `changes` delete or whose history they change.

    An `open` rule for `unlink` on the document's model removes both reasons.
    """
    record_changes = [
        record_change for change in changes for record_change in change.iter_record_changes() if record_change.ids
    ]
    deleted_ids = group_ids_by_model(change for change in record_changes if change.action == "unlink")
    is_undo = all(change.kind is ChangeKind.UNDO for change in changes)
    return [
        *await _build_reasons(ctx, DELETION_REASON, deleted_ids, is_undo=is_undo),
        *await _build_reasons(ctx, EVIDENCE_REASON, await _find_documents_losing_evidence(ctx, record_changes)),
    ]


async def _build_reasons(
    ctx: CallContext, text: str, ids_by_model: dict[str, list[int]], *, is_undo: bool = False
) -> list[ApprovalReason]:
    reasons = []
    for model, ids in ids_by_model.items():
        if ctx.policy.has_open_rule(model, "unlink"):
            continue
        if confirmed := await find_confirmed_ids(ctx, model, ids, is_undo=is_undo):
            listed_ids = ", ".join(map(str, sorted(confirmed)[:MAX_LISTED_IDS]))
            suffix = " and more" if len(confirmed) > MAX_LISTED_IDS else ""
            reasons.append(ApprovalReason(text, f'add "{model}:unlink" to `open`', f" ({model} {listed_ids}{suffix})"))
    return reasons


async def _find_documents_losing_evidence(ctx: CallContext, record_changes: list[RecordChange]) -> dict[str, list[int]]:
    """Return by model the ids of the records whose evidence fields or history messages `record_changes` modify."""
    evidence_writes = [change for change in record_changes if await _is_evidence_write(ctx, change)]
    ids_by_model = defaultdict(list, group_ids_by_model(evidence_writes))
    message_ids = {message_id for change in filter(_is_history_change, record_changes) for message_id in change.ids}
    for message in await read_existing_fields(ctx, MESSAGE_MODEL, message_ids, ["model", "res_id", "message_type"]):
        if message["model"] and message["res_id"] and message["message_type"] in HISTORY_MESSAGE_TYPES:
            ids_by_model[message["model"]].append(message["res_id"])
    return ids_by_model


async def _is_evidence_write(ctx: CallContext, record_change: RecordChange) -> bool:
    rule = get_model_rules(record_change.model).confirmation_rule
    if not rule or not record_change.after:
        return False
    names = [*get_evidence_fields(rule, await load_all_fields(ctx, record_change.model)), *rule.source_fields]
    return not record_change.after.keys().isdisjoint(names)


def _is_history_change(record_change: RecordChange) -> bool:
    is_destructive = record_change.action == "unlink" or bool(record_change.after.keys() & HISTORY_MESSAGE_FIELDS)
    return record_change.model == MESSAGE_MODEL and is_destructive
