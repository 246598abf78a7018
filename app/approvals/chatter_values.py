"""Reads the tracked values that Odoo displays to a user who has no access to `mail.tracking.value`."""

import re

from app import Json
from app.context.call_context import CallContext
from app.model_rules.mail import MESSAGE_MODEL
from app.odoo.metadata import fetch_formatted_messages
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import load_all_fields

LAST_MESSAGE_FORMAT_VERSION = 17
# The Invoicing app adds this field. In Odoo 18, it is empty for all but accounting records.
PREVIEW_FIELD = "account_audit_log_preview"
FIRST_PREVIEW_VERSION = 19
PREVIEW_LINE_PATTERN = re.compile(r"^(.*?) ⇨ (.*) \(", re.MULTILINE)


async def fetch_displayed_values(ctx: CallContext, message_ids: list[int]) -> dict[int, set[str]] | None:
    """Return the old and new values of all tracked fields by message id, or None if this Odoo doesn't return them."""
    version = (await ctx.odoo.get_server_info()).major
    if version <= LAST_MESSAGE_FORMAT_VERSION:
        messages = await fetch_formatted_messages(ctx.odoo, message_ids)
        return {message["id"]: _extract_formatted_values(message) for message in messages}
    if version >= FIRST_PREVIEW_VERSION and PREVIEW_FIELD in await load_all_fields(ctx, MESSAGE_MODEL):
        rows = await get_unfiltered_row_reader(ctx, MESSAGE_MODEL).read_rows(message_ids, [PREVIEW_FIELD])
        return {row["id"]: _extract_preview_values(row[PREVIEW_FIELD] or "") for row in rows}
    return None


def _extract_formatted_values(message: Json) -> set[str]:
    if "trackingValues" in message:  # From Odoo 16 on.
        return {str(item[key]["value"]) for item in message["trackingValues"] for key in ("oldValue", "newValue")}
    return {str(item[key]) for item in message["tracking_value_ids"] for key in ("old_value", "new_value")}


def _extract_preview_values(preview: str) -> set[str]:
    return {value for values in PREVIEW_LINE_PATTERN.findall(preview) for value in values}
