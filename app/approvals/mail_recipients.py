"""Reads the recipients and the delivery status of messages, in a number of requests that is independent of their count.

Every internal user can read `mail.notification`. An email that a template sends directly has no notification, and its
recipients are only in `mail.mail`, which only an administrator can read.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from app import Json
from app.approvals.email_prediction import parse_addresses
from app.changes.related_records import read_existing_fields
from app.context.call_context import CallContext
from app.context.sent_mail import MailRecipient, SentMessage
from app.errors import AccessDeniedError
from app.model_rules.mail import CONTACT_MODEL, EMAIL_MESSAGE_TYPES, INTERNAL_MODELS, NOTIFICATION_MODEL, QUEUE_MODEL
from app.odoo.metadata import has_model_access
from app.policy.rules import matches_any_glob
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import load_all_fields

MESSAGE_FIELDS = ("model", "message_type", "notification_ids", "partner_ids")
# `mail_email_address` is the recipient of a notification without a contact, from Odoo 19 on.
NOTIFICATION_FIELDS = (
    "res_partner_id",
    "notification_type",
    "notification_status",
    "failure_type",
    "mail_email_address",
)
# Maps Odoo's delivery statuses to the statuses in results. An unlisted status is reported as "failed".
DELIVERY_STATUSES = {"sent": "sent", "pending": "sent", "ready": "queued", "process": "queued", "outgoing": "queued"}

RecipientsByMessage = dict[int, list[MailRecipient]]


def is_outgoing_message(message: Json) -> bool:
    """Return whether the raw row `message` has notifications, or is an email without them."""
    return bool(message["notification_ids"]) or message["message_type"] in EMAIL_MESSAGE_TYPES


async def fetch_sent_messages(ctx: CallContext, messages: list[Json]) -> list[SentMessage]:
    """Return the recipients of the outgoing `messages`, which are raw rows with `MESSAGE_FIELDS`."""
    recipients = await _fetch_notified_recipients(ctx, messages)
    recipients |= await _fetch_direct_recipients(ctx, [row for row in messages if not row["notification_ids"]])
    all_recipients = [recipient for items in recipients.values() for recipient in items]
    contact_ids = {recipient.contact_id for recipient in all_recipients if recipient.contact_id}
    rows = await read_existing_fields(ctx, CONTACT_MODEL, contact_ids, ["display_name", "email", "partner_share"])
    contacts = {row["id"]: row for row in rows}
    internal_addresses = await _find_internal_addresses(ctx, {recipient.email for recipient in all_recipients} - {""})
    return [
        SentMessage(message_id, [_resolve_recipient(recipient, contacts, internal_addresses) for recipient in items])
        for message_id, items in sorted(recipients.items())
        if items
    ]


def _resolve_recipient(
    recipient: MailRecipient, contacts: dict[int, Json], internal_addresses: set[str]
) -> MailRecipient:
    """Return `recipient` with its contact's values. A contact that the user can't read counts as external."""
    if contact := contacts.get(recipient.contact_id):
        is_emailed = contact["partner_share"] and recipient.channel == "email"
        address_count = len(parse_addresses(contact["email"])) if is_emailed else 0
        email = contact["email"] or ""
        return recipient._replace(name=contact["display_name"], email=email, external_address_count=address_count)
    is_internal = recipient.email in internal_addresses
    return recipient._replace(external_address_count=0) if is_internal else recipient


async def _find_internal_addresses(ctx: CallContext, addresses: Collection[str]) -> set[str]:
    if addresses:
        with suppress(AccessDeniedError):
            domain = [["email_normalized", "in", sorted(addresses)], ["partner_share", "=", False]]
            rows = await get_unfiltered_row_reader(ctx, CONTACT_MODEL).search_read(domain, ["email_normalized"])
            return {row["email_normalized"] for row in rows}
    return set()


async def _fetch_notified_recipients(ctx: CallContext, messages: list[Json]) -> RecipientsByMessage:
    message_ids = {notification_id: row["id"] for row in messages for notification_id in row["notification_ids"]}
    recipients: RecipientsByMessage = defaultdict(list)
    for row in await read_existing_fields(ctx, NOTIFICATION_MODEL, message_ids, NOTIFICATION_FIELDS):
        status, channel = DELIVERY_STATUSES.get(row["notification_status"], "failed"), row["notification_type"]
        reasons = (await load_all_fields(ctx, NOTIFICATION_MODEL))["failure_type"].selection
        reason = (reasons.get(row["failure_type"]) or row["notification_status"]) if status == "failed" else ""
        recipient = MailRecipient(
            status, int(channel == "email"), row["res_partner_id"] or 0, channel=channel, failure_reason=reason
        )
        addresses = [] if recipient.contact_id else sorted(parse_addresses(row.get("mail_email_address")))
        recipients[message_ids[row["id"]]] += [recipient._replace(email=email) for email in addresses] or [recipient]
    return recipients


async def _fetch_direct_recipients(ctx: CallContext, messages: list[Json]) -> RecipientsByMessage:
    """Return the recipients of `messages` without notifications."""
    if not messages or not await has_model_access(ctx.odoo, QUEUE_MODEL, "read"):
        return {message["id"]: _infer_recipients(message, "unknown") for message in messages}
    domain = [["mail_message_id", "in", [message["id"] for message in messages]]]
    field_names = ["mail_message_id", "state", "recipient_ids", "email_to", "email_cc"]
    queued: RecipientsByMessage = defaultdict(list)
    for row in await get_unfiltered_row_reader(ctx, QUEUE_MODEL).search_read(domain, field_names, order="id"):
        status = DELIVERY_STATUSES.get(row["state"], "failed")
        addresses = sorted(parse_addresses(f"{row['email_to']} {row['email_cc']}"))
        queued[row["mail_message_id"][0]] += [
            *(MailRecipient(status, 1, contact_id) for contact_id in row["recipient_ids"]),
            *(MailRecipient(status, 1, email=address) for address in addresses),
        ]
    # Odoo deletes a `mail.mail` record once it is sent.
    return {message["id"]: _infer_recipients(message, "sent") for message in messages} | queued


def _infer_recipients(message: Json, status: str) -> list[MailRecipient]:
    """Return the contacts that `message` names, or else one unidentified recipient."""
    is_external = not matches_any_glob(INTERNAL_MODELS, message["model"] or "")
    contacts = [MailRecipient(status, 1, contact_id) for contact_id in message["partner_ids"]]
    return contacts or [MailRecipient(status, int(is_external))]
