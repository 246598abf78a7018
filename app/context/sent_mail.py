"""The outgoing messages that a committed change caused, as plain data."""

from typing import NamedTuple


class MailRecipient(NamedTuple):
    """One recipient of a message. `name` and `email` are empty if Odoo hides them from the user."""

    status: str  # "sent", "queued", "failed" or "unknown".
    external_address_count: int  # The number of emails to people outside the company.
    contact_id: int = 0
    name: str = ""
    email: str = ""
    channel: str = "email"  # Odoo's `notification_type`.
    failure_reason: str = ""


class SentMessage(NamedTuple):
    """A `mail.message` record that has at least one recipient."""

    id: int
    recipients: list[MailRecipient]
