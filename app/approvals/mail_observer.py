"""Finds the messages that one transaction caused, on any record.

Odoo's API has no transaction id. A message is attributed to the transaction if the user created it while the request
ran, and no concurrent call has a better claim to it.
"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from app import Json
from app.approvals.mail_recipients import MESSAGE_FIELDS, fetch_sent_messages, is_outgoing_message
from app.changes.change import Change
from app.context.call_context import CallContext
from app.context.sent_mail import SentMessage
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError
from app.model_rules.conventions import MAX_CLOCK_SKEW, SUPERUSER_ID
from app.model_rules.mail import (
    AUTOMATION_USAGE,
    CONTACT_MODEL,
    MAIL_MODEL_PREFIX,
    MESSAGE_MODEL,
    SERVER_ACTION_MODEL,
)
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import load_all_fields
from app.schema.model_traits import has_chatter
from app.storage import Scope
from app.utils.concurrency import gather_limited
from app.utils.units import HOUR

CLAIM_TTL_SECONDS = 2 * HOUR  # Longer than the service waits for the response to a concurrent write.


async def can_cause_mail(ctx: CallContext, change: Change) -> bool:
    """Return whether `change` can cause mail. Only cached metadata is used."""
    if not change.is_persistent or not change.record_changes:
        return False
    models = {record_change.model for record_change in change.iter_record_changes()}
    if any([await has_chatter(ctx, model) for model in models]):
        return True
    if not await has_chatter(ctx, CONTACT_MODEL):  # The `mail` module is not installed.
        return False
    is_method_call = bool(change.request and change.request.method != "unlink")
    return is_method_call or any([await _is_mail_related(ctx, model) for model in models]) or await has_automation(ctx)


async def _is_mail_related(ctx: CallContext, model: str) -> bool:
    """Return whether `model` belongs to the `mail` module, or requires a parent with a chatter, as a line does."""
    fields = (await load_all_fields(ctx, model)).values()
    parents = (field.relation for field in fields if field.type == "many2one" and field.required)
    return model.startswith(MAIL_MODEL_PREFIX) or any([await has_chatter(ctx, parent) for parent in parents])


async def has_automation(ctx: CallContext) -> bool:
    """Return whether automation rules are installed. Only an administrator can read which models have one."""
    if not await has_chatter(ctx, CONTACT_MODEL):  # They depend on the `mail` module.
        return False
    usage_field = (await load_all_fields(ctx, SERVER_ACTION_MODEL)).get("usage")
    return bool(usage_field and AUTOMATION_USAGE in usage_field.selection)


@dataclass(frozen=True)
class MailObserver:
    """The position of the newest message before `change` is sent."""

    ctx: WriteContext
    change: Change
    max_message_id: int
    started_at: datetime

    @classmethod
    async def start_observing(cls, ctx: WriteContext, change: Change) -> Self | None:
        """Return an observer, or None if `change` can't cause mail or the user can't read messages."""
        with suppress(AccessDeniedError):
            if await can_cause_mail(ctx, change):
                reader = get_unfiltered_row_reader(ctx, MESSAGE_MODEL)
                max_id = await reader.fetch_max_id([]) or await reader.fetch_max_id([["create_uid", "=", ctx.user.id]])
                return cls(ctx, change, max_id, datetime.now(UTC))
        return None

    async def find_sent_messages(self, target_ids: list[int]) -> list[SentMessage]:
        """Return the messages of the committed change, which created or acted on the records `target_ids`."""
        domain = [
            ["id", ">", self.max_message_id],
            ["create_uid", "in", [self.ctx.user.id, SUPERUSER_ID]],
            # Excludes an old message that the change has made readable.
            ["create_date", ">=", f"{self.started_at - MAX_CLOCK_SKEW:%Y-%m-%d %H:%M:%S}"],
        ]
        reader = get_unfiltered_row_reader(self.ctx, MESSAGE_MODEL)
        rows = await reader.search_read(domain, [*MESSAGE_FIELDS, "res_id", "create_uid"], order="id")
        rows, records = list(filter(is_outgoing_message, rows)), self._get_changed_records(target_ids)
        claims = await gather_limited(self._claim_message(row, records) for row in rows)
        return await fetch_sent_messages(self.ctx, [row for row, is_own in zip(rows, claims, strict=True) if is_own])

    def _get_changed_records(self, target_ids: list[int]) -> set[tuple[str, int]]:
        """Return the (model, id) of the records of the change, and of the records on which its wizard was opened."""
        change = self.change
        return {
            *change.get_existing_records(),
            *((change.model, record_id) for record_id in target_ids),
            *((change.context.get("active_model", ""), record_id) for record_id in change.get_active_ids()),
        }

    async def _claim_message(self, row: Json, changed_records: Set[tuple[str, int]]) -> bool:
        """Return whether the message `row` belongs to this transaction. If so, concurrent calls can't claim it."""
        ctx, record = self.ctx, (row["model"], row["res_id"])
        if record in changed_records:
            await ctx.mail_history.claim_message(row["id"], CLAIM_TTL_SECONDS)
            return True
        if row["create_uid"][0] != ctx.user.id:  # Scheduled actions also run as the superuser.
            return False
        lock_name = Scope.build_record_lock_name(*record)
        if not ctx.work.locks.has_lock(lock_name) and await ctx.work.locks.is_locked(lock_name):
            return False
        return await ctx.mail_history.claim_message(row["id"], CLAIM_TTL_SECONDS)
