"""Records the status of each changed document, and detects that a document has moved to another status since."""

from collections import defaultdict

from app import Json
from app.context.call_context import CallContext
from app.context.undo_log import DocumentStatus, UndoLog
from app.model_rules.conventions import STATUS_FIELDS
from app.odoo.metadata import has_model_access
from app.rows.row_filter import get_unfiltered_row_reader
from app.rows.snapshots import RecordKey, Snapshot
from app.schema.fields import Field, load_all_fields
from app.schema.model_traits import has_chatter
from app.undo.conflicts import build_conflict


async def load_status_fields(ctx: CallContext, model: str) -> list[str]:
    """Return the fields of `model` that `read_statuses` needs: its status, or the reference to its document."""
    if document_field := await _find_document_field(ctx, model):
        return [document_field.name]
    return await _load_own_status_fields(ctx, model)


async def read_statuses(ctx: CallContext, model: str, ids: list[int], snapshot: Snapshot) -> list[DocumentStatus]:
    """Return the statuses of the records `ids` in `snapshot`. For lines, read the statuses of their documents."""
    rows = {record_id: snapshot[model, record_id] for record_id in ids if (model, record_id) in snapshot}
    if rows and (document_field := await _find_document_field(ctx, model)):
        model = document_field.relation
        rows = await _read_status_rows(ctx, model, list({row[document_field.name] for row in rows.values()}))
    names = await _load_own_status_fields(ctx, model)
    return [
        DocumentStatus(model=model, id=record_id, values={name: row[name] for name in names})
        for record_id, row in rows.items()
        if names
    ]


async def find_status_conflicts(ctx: CallContext, undo_log: UndoLog) -> list[Json]:
    """Return a conflict for each document whose status differs from the last one that `undo_log` recorded."""
    expected_statuses: dict[str, dict[int, Json]] = defaultdict(dict)
    for transaction in undo_log.transactions:
        for status in transaction.statuses:
            expected_statuses[status.model][status.id] = status.values
    # `UndoPlanner` compares the fields that the change itself wrote, and accepts a value that is already restored.
    written_fields: dict[RecordKey, set[str]] = defaultdict(set)
    for revision in undo_log.get_all_revisions():
        written_fields[revision.model, revision.id].update(revision.before or ())

    conflicts = []
    for model, statuses in expected_statuses.items():
        for record_id, row in (await _read_status_rows(ctx, model, list(statuses))).items():
            expected = {
                name: value
                for name, value in statuses[record_id].items()
                if name not in written_fields[model, record_id]
            }
            if name := next((name for name, value in expected.items() if row.get(name, value) != value), None):
                conflicts.append(_build_status_conflict(ctx, (model, record_id), name, expected[name], row[name]))
    return conflicts


def _build_status_conflict(ctx: CallContext, key: RecordKey, name: str, expected: str, found: str) -> Json:
    message = f"Its {name} has changed since. Set the values that it needs in its current state with odoo_write."
    is_hidden = ctx.policy.is_field_hidden(key[0], name)
    return build_conflict(*key, message) | ({} if is_hidden else {"field": name, "expected": expected, "found": found})


async def _read_status_rows(ctx: CallContext, model: str, ids: list[int]) -> dict[int, Json]:
    reader = get_unfiltered_row_reader(ctx, model, active_test=False)
    rows = await reader.search_read([["id", "in", ids]], await _load_own_status_fields(ctx, model))
    return {row["id"]: row for row in rows}


async def _load_own_status_fields(ctx: CallContext, model: str) -> list[str]:
    fields = await load_all_fields(ctx, model)
    return [name for name in STATUS_FIELDS if name in fields and _is_status_field(fields[name])]


def _is_status_field(field: Field) -> bool:
    return field.type == "selection" and (field.stored or bool(field.related))


async def _find_document_field(ctx: CallContext, model: str) -> Field | None:
    """Return the required many2one to the document with a status whose lines are the records of `model`, or None."""

    async def find_field() -> Field | None:
        if await has_chatter(ctx, model):
            return None
        for field in (await load_all_fields(ctx, model)).values():
            if field.type == "many2one" and field.required and field.stored and await _is_document_field(ctx, field):
                return field
        return None

    return await ctx.odoo.get_cached_metadata(("document field", model), find_field)


async def _is_document_field(ctx: CallContext, field: Field) -> bool:
    document_fields = (await load_all_fields(ctx, field.relation)).values()
    has_lines = any((lines.relation, lines.inverse) == (field.model, field.name) for lines in document_fields)
    if not has_lines or not await _load_own_status_fields(ctx, field.relation):
        return False
    return await has_model_access(ctx.odoo, field.relation, "read")
