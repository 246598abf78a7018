"""Tracking values: the old and new field values that Odoo stores with a record's messages."""

from collections import defaultdict
from typing import Any, NamedTuple

from app import Json
from app.context.call_context import CallContext
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, Model, load_all_fields
from app.schema.model_traits import has_chatter, is_model_readable
from app.values.conversion import convert_from_odoo

TRACKING_MODEL = "mail.tracking.value"
# The column suffix for each field type. Other types use `char`. Odoo 17 removed the `monetary` column.
COLUMN_SUFFIXES = {
    "boolean": "integer",
    "integer": "integer",
    "float": "float",
    "monetary": "monetary",
    "text": "text",
    "date": "datetime",
    "datetime": "datetime",
}

TrackedValues = dict[str, list[Any]]  # [old value, new value] by field name.


class TrackingMessage(NamedTuple):
    """The field changes that one message records."""

    message_id: int
    timestamp: str
    author: str
    values: TrackedValues


async def fetch_tracking_messages(
    ctx: CallContext, model: Model, ids: list[int], since: str
) -> dict[int, list[TrackingMessage]]:
    """Return the tracking messages created at or after the timestamp `since`, by record id.

    The messages are read without the row filter, so `ids` must be records that the caller can read.
    """
    if not ids or not await has_chatter(ctx, model.name):
        return {}
    if not ctx.policy.is_action_allowed(TRACKING_MODEL, "read") or not await is_model_readable(ctx, TRACKING_MODEL):
        ctx.notes.add("Old and new values are omitted: this caller can't read tracking values.")
        return {}

    messages = await _fetch_messages(ctx, model, ids, since)
    if not messages:
        return {}
    values_by_message = await _fetch_tracked_values(ctx, model, [message["id"] for message in messages])
    messages_by_record = defaultdict(list)
    for message in messages:
        if values := values_by_message.get(message["id"]):
            author = message["create_uid"][1] if message["create_uid"] else ""
            tracking_message = TrackingMessage(message["id"], message["create_date"], author, values)
            messages_by_record[message["res_id"]].append(tracking_message)
    return messages_by_record


async def _fetch_messages(ctx: CallContext, model: Model, ids: list[int], since: str) -> list[Json]:
    domain = [
        ["model", "=", model.name],
        ["res_id", "in", ids],
        ["create_date", ">=", since],
        ["tracking_value_ids", "!=", False],
    ]
    reader = get_unfiltered_row_reader(ctx, "mail.message")
    return await reader.search_read(domain, ["res_id", "create_date", "create_uid"], order="id")


async def _fetch_tracked_values(ctx: CallContext, model: Model, message_ids: list[int]) -> dict[int, TrackedValues]:
    """Return the tracked values by message id, omitting the fields that the caller can't read."""
    columns = await load_all_fields(ctx, TRACKING_MODEL)
    field_column = "field_id" if "field_id" in columns else "field"
    column_names = [field_column, "mail_message_id", *(name for name in columns if "_value_" in name)]
    reader = get_unfiltered_row_reader(ctx, TRACKING_MODEL)
    rows = await reader.read_rows(
        await reader.search_ids([["mail_message_id", "in", message_ids]]), column_names, load=None
    )
    fields_by_id = await _fetch_fields_by_id(ctx, model, {row[field_column] for row in rows if row[field_column]})

    values_by_message: dict[int, TrackedValues] = defaultdict(dict)
    for row in rows:
        if field := fields_by_id.get(row[field_column]):
            old_and_new = [_convert_tracked_value(ctx, field, row, prefix) for prefix in ("old", "new")]
            values_by_message[row["mail_message_id"]][field.name] = old_and_new
    return values_by_message


async def _fetch_fields_by_id(ctx: CallContext, model: Model, field_ids: set[int]) -> dict[int, Field | None]:
    rows = await get_unfiltered_row_reader(ctx, "ir.model.fields").read_rows(list(field_ids), ["name"])
    return {row["id"]: model.fields.get(row["name"]) for row in rows}


def _convert_tracked_value(ctx: CallContext, field: Field, row: Json, prefix: str) -> Any:
    """Return the old or new value in `row`. For a relation or a selection, Odoo stores only the label."""
    suffix = COLUMN_SUFFIXES.get(field.type, "char")
    value = row.get(f"{prefix}_value_{suffix}", row[f"{prefix}_value_float"])
    if field.type == "boolean":
        return bool(value)
    if field.type == "date":
        return value[:10] if value else None
    if suffix == "char":
        return value or None
    return convert_from_odoo(ctx, field, value)
