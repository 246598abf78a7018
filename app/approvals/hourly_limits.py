"""Applies `max_records` to the records that a caller deleted, and the external emails it sent, in the last hour."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple, Self

from app.approvals.email_estimates import estimate_external_emails, record_email_sample
from app.approvals.email_prediction import predict_external_emails, predict_named_emails
from app.changes.authorization import RECORD_LIMIT_HINT, ApprovalReason
from app.changes.change import Change, ChangeKind, group_ids_by_model
from app.context.call_context import CallContext
from app.context.journal import ChangeJournal
from app.context.unit_of_work import WriteContext
from app.errors import StoreUnavailableError
from app.odoo.metadata import get_persistent_models
from app.schema.model_traits import has_chatter, is_wizard
from app.storage.hourly_totals import Reservation


class HourlyTotal(StrEnum):
    """The names of a caller's totals, which are part of their store keys."""

    DELETIONS = auto()
    EMAILS = auto()


class PredictedUsage(NamedTuple):
    """The amounts that changes would add to the caller's totals."""

    deletion_count: int
    predicted_email_count: int  # From the model rules.
    estimated_email_count: int  # Further emails, from the caller's earlier calls.
    approved_email_count: int = 0  # The predicted emails whose recipients an approved page identified.

    def get_amounts(self) -> dict[HourlyTotal, int]:
        """Return the non-zero amount for each total."""
        email_count = self.predicted_email_count + self.estimated_email_count - self.approved_email_count
        amounts = {HourlyTotal.DELETIONS: self.deletion_count, HourlyTotal.EMAILS: email_count}
        return {total: amount for total, amount in amounts.items() if amount}


async def find_hourly_limit_reasons(
    ctx: WriteContext, changes: Sequence[Change], journal: ChangeJournal
) -> list[ApprovalReason]:
    """Return a reason for each total that `changes` would raise above `max_records`. No total is modified."""
    reasons, prediction = [], await _predict_usage(ctx, changes, journal)
    for total in prediction.get_amounts():
        reasons += _build_reasons(ctx, prediction, total, await ctx.hourly_totals.get_total(total))
    return reasons


@dataclass(frozen=True)
class HourlyUsage:
    """The amounts that the transaction `change` has added to the caller's totals."""

    ctx: WriteContext
    change: Change
    prediction: PredictedUsage
    _reservations: dict[HourlyTotal, Reservation] = field(default_factory=dict)

    @classmethod
    async def predict_usage(cls, ctx: WriteContext, change: Change) -> Self:
        """Return the usage of `change`, with no amount reserved yet."""
        return cls(ctx, change, await _predict_usage(ctx, [change], ctx.work.journal))

    async def exempt_named_emails(self) -> Self:
        """Return this usage without the emails whose recipients follow from the approved arguments."""
        email_count = await predict_named_emails(self.ctx, self.change)
        return replace(self, prediction=self.prediction._replace(approved_email_count=email_count))

    async def reserve_amounts(self) -> list[ApprovalReason]:
        """Add the predicted amounts to the totals. If a total exceeds `max_records`, add none and return reasons."""
        ctx, reasons = self.ctx, []
        for total, amount in self.prediction.get_amounts().items():
            reservation = self._reservations[total] = await ctx.hourly_totals.reserve_amount(total, amount)
            reasons += _build_reasons(ctx, self.prediction, total, reservation.previous_total)
        if reasons:
            await self.release_amounts()
        return reasons

    async def release_amounts(self) -> None:
        """Subtract the reserved amounts from the totals. If the store fails, the amounts expire after an hour."""
        while self._reservations:
            with suppress(StoreUnavailableError):
                await self.ctx.hourly_totals.release_reservation(self._reservations.popitem()[1])

    async def record_sent_emails(self, email_count: int) -> None:
        """Correct the estimate in the total by the observed `email_count`, and store a sample for later estimates.

        The predicted emails stay in the total even if they were not observed, since Odoo may send them later.
        """
        ctx, estimate = self.ctx, self.prediction.estimated_email_count
        unpredicted_count = max(0, email_count - self.prediction.predicted_email_count)
        if not ctx.work.approval_gate.is_approved(self.change.approval_key):
            if unpredicted_count > estimate:
                await ctx.hourly_totals.reserve_amount(HourlyTotal.EMAILS, unpredicted_count - estimate)
            elif unpredicted_count < estimate:
                surplus = self._reservations[HourlyTotal.EMAILS]._replace(amount=estimate - unpredicted_count)
                await ctx.hourly_totals.release_reservation(surplus)
        if unpredicted_count or estimate:
            await record_email_sample(ctx, self.change, unpredicted_count)


async def _predict_usage(ctx: WriteContext, changes: Sequence[Change], journal: ChangeJournal) -> PredictedUsage:
    changes = [change for change in changes if change.is_persistent]
    return PredictedUsage(
        await _count_deleted_records(ctx, changes, journal),
        await predict_external_emails(ctx, changes),
        sum([await estimate_external_emails(ctx, change) for change in changes]),
    )


async def _count_deleted_records(ctx: CallContext, changes: Sequence[Change], journal: ChangeJournal) -> int:
    """Count the persistent records that `changes` delete, except those of an undo and `journal.exempt_records`."""
    deletions = (
        record_change
        for change in changes
        for record_change in change.iter_record_changes()
        if record_change.action == "unlink" and change.kind is not ChangeKind.UNDO
    )
    record_count = 0
    for model, ids in group_ids_by_model(deletions).items():
        if not await _is_transient_model(ctx, model):
            record_count += sum((model, record_id) not in journal.exempt_records for record_id in ids)
    return record_count


async def _is_transient_model(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is transient. A model is assumed persistent if Odoo can't list its models."""
    if await has_chatter(ctx, model):
        return False
    return bool(await get_persistent_models(ctx.odoo)) and await is_wizard(ctx, model)


def _build_reasons(
    ctx: CallContext, prediction: PredictedUsage, total: HourlyTotal, previous_total: int
) -> list[ApprovalReason]:
    """Return a list with one reason if `prediction` raises `previous_total` above `max_records`, or an empty list."""
    amount = prediction.get_amounts()[total]
    limit, plural_suffix = ctx.policy.max_records, "" if amount == 1 else "s"
    is_covered_by_call_limit = total is HourlyTotal.DELETIONS and not previous_total
    if previous_total + amount <= limit or is_covered_by_call_limit:
        return []
    if total is HourlyTotal.DELETIONS:
        action = f"would delete {amount} record{plural_suffix}"
    else:
        verb = "may" if prediction.estimated_email_count else "would"
        action = f"{verb} send {amount} email{plural_suffix} to people outside the company"
    text = f"This {action}, which exceeds the limit of {limit} in one hour"
    return [ApprovalReason(text, RECORD_LIMIT_HINT, f" ({previous_total} already counted in the last hour)")]
