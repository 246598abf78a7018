"""Builds the `mail` of a result: the recipients and the delivery status of the messages that a call caused."""

from app import Json
from app.changes.related_records import read_existing_fields
from app.context.call_context import CallContext
from app.context.sent_mail import MailRecipient, SentMessage
from app.model_rules.conventions import EMAIL_FIELDS
from app.model_rules.mail import CONTACT_MODEL, MESSAGE_MODEL
from app.operations.plan import suppress_read_errors
from app.results import Result
from app.rows.row_filter import get_row_reader

MAX_REPORTED_MESSAGES = 10
MAX_REPORTED_RECIPIENTS = 20  # For each message.
CHANNEL_LABELS = {"inbox": "in Odoo", "sms": "by text", "snail": "by post"}
ANONYMOUS_RECIPIENT = "a contact"
STATUSES_BY_SEVERITY = ("failed", "unknown", "queued", "sent")


async def add_mail_report(ctx: CallContext, result: Result, messages: list[SentMessage]) -> None:
    """Set `result.mail` to the summaries of `messages`, failures first. Add notes on failures and omitted items."""
    if not messages:
        return
    reported = sorted(messages, key=lambda message: not _has_failure(message))[:MAX_REPORTED_MESSAGES]
    with suppress_read_errors(result):
        headers = await _fetch_headers(ctx, [message.id for message in reported])
        result.mail = [_build_summary(ctx, message, headers.get(message.id)) for message in reported]
        if _has_failure(reported[0]):
            name = result.mail[0]["to"][0]["name"] if "to" in result.mail[0] else ANONYMOUS_RECIPIENT
            result.add_note(f"The mail to {name} was NOT sent: see `mail`. It can be sent again from Odoo.")
        recipients = [recipient for message in messages for recipient in message.recipients]
        if len(recipients) > sum(len(message.recipients[:MAX_REPORTED_RECIPIENTS]) for message in reported):
            failure_count = sum(recipient.status == "failed" for recipient in recipients)
            result.add_note(
                f"`mail` is truncated. Messages: {len(messages)}, recipients: {len(recipients)}, "
                f"failed: {failure_count}."
            )


async def _fetch_headers(ctx: CallContext, message_ids: list[int]) -> dict[int, Json]:
    """Return the sender, subject and attachment names by message id, for the messages that pass the row filter."""
    reader = get_row_reader(ctx, MESSAGE_MODEL)
    rows = await reader.search_read([["id", "in", message_ids]], ["email_from", "subject", "attachment_ids"])
    attachment_ids = {attachment_id for row in rows for attachment_id in row["attachment_ids"]}
    readable_ids = attachment_ids if _can_read_field(ctx, "ir.attachment", "name") else ()
    names = {row["id"]: row["name"] for row in await read_existing_fields(ctx, "ir.attachment", readable_ids, ["name"])}
    return {
        row["id"]: {
            "from": _can_read_addresses(ctx, MESSAGE_MODEL, "email_from") and row["email_from"],
            "subject": _can_read_field(ctx, MESSAGE_MODEL, "subject") and row["subject"],
            "attachments": [names[attachment_id] for attachment_id in row["attachment_ids"] if attachment_id in names],
        }
        for row in rows
    }


def _build_summary(ctx: CallContext, message: SentMessage, headers: Json | None) -> Json:
    """Return the summary of `message`. It has only the status if `headers` is None, since the role can't read it."""
    recipients = sorted(message.recipients, key=lambda recipient: STATUSES_BY_SEVERITY.index(recipient.status))
    if headers is None:
        return {"status": recipients[0].status}
    entries = [_format_recipient(ctx, recipient) for recipient in recipients[:MAX_REPORTED_RECIPIENTS]]
    return _drop_empty_values(headers) | {"status": recipients[0].status, "to": entries}


def _format_recipient(ctx: CallContext, recipient: MailRecipient) -> Json:
    """Return the entry of `recipient` in `to`, without the values that the role may not read."""
    if recipient.contact_id:
        name = (_can_read_field(ctx, CONTACT_MODEL, "name") and recipient.name) or ANONYMOUS_RECIPIENT
        can_read_email = _can_read_field(ctx, CONTACT_MODEL, "email")
    else:
        name = "an address without a contact" if recipient.email else "an unknown recipient"
        can_read_email = _can_read_addresses(ctx, CONTACT_MODEL, "email")
    channel = CHANNEL_LABELS.get(recipient.channel)
    return _drop_empty_values(
        {
            "name": name,
            "email": not channel and can_read_email and recipient.email,
            "how": channel,
            "status": recipient.status,
            "reason": recipient.failure_reason,
        }
    )


def _has_failure(message: SentMessage) -> bool:
    return any(recipient.status == "failed" for recipient in message.recipients)


def _can_read_addresses(ctx: CallContext, model: str, field_name: str) -> bool:
    """Return whether the role may read an address in `field_name` that Odoo may have copied from any model."""
    is_any_source_hidden = any(map(ctx.policy.is_field_hidden_on_any_model, EMAIL_FIELDS))
    return _can_read_field(ctx, model, field_name) and not is_any_source_hidden


def _can_read_field(ctx: CallContext, model: str, field_name: str) -> bool:
    return ctx.policy.is_action_allowed(model, "read") and not ctx.policy.is_field_hidden(model, field_name)


def _drop_empty_values(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}
