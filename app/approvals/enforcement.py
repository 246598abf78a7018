"""Enforces the policy and any required approval before a change is sent to Odoo."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from app.approvals.confirmed_documents import find_confirmed_document_reasons
from app.approvals.details import extract_page_details
from app.approvals.hourly_limits import HourlyUsage, find_hourly_limit_reasons
from app.approvals.sections import is_wizard_button_call
from app.approvals.summary import WRITE_OPERATIONS, ApprovalRequiredError, ApprovalSummary, build_approval_summary
from app.approvals.undo_limits import apply_undo_limits, find_undo_limit_reasons
from app.changes.authorization import (
    ASK_RULE_HINT,
    ApprovalReason,
    check_change_allowed,
    find_approval_reasons,
)
from app.changes.change import Change
from app.context.approval_gate import ApprovedScope
from app.context.call_context import CallContext
from app.context.journal import ChangeJournal
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError, ServiceError
from app.model_rules import get_model_rules
from app.odoo.metadata import has_model_access


async def authorize_change(ctx: WriteContext, change: Change) -> None:
    """Raise `ForbiddenError` or `ApprovalRequiredError` unless `change` may be sent.

    Pass `change` before it is split into transactions, so that one approval covers every transaction.
    """
    check_change_allowed(ctx.policy, change)
    if not ctx.work.approval_gate.is_approved(change.approval_key):
        await _enforce_approval(ctx, change, await collect_approval_reasons(ctx, [change], ctx.work.journal))


@asynccontextmanager
async def authorize_transaction(ctx: WriteContext, change: Change) -> AsyncIterator[HourlyUsage]:
    """Authorize `change` like `authorize_change`, for a block that sends `change` and adds it to the journal.

    Unless a person approved `change`, its deletions and external emails are added to the caller's hourly totals.
    """
    check_change_allowed(ctx.policy, change)
    gate, journal = ctx.work.approval_gate, ctx.work.journal
    usage, entry_count = await HourlyUsage.predict_usage(ctx, change), len(journal.entries)
    if usage.prediction.predicted_email_count and await _has_approved_arguments(ctx, change):
        usage = await usage.exempt_named_emails()
    try:
        if not gate.is_approved(change.approval_key):
            reasons = await _collect_record_reasons(ctx, [change], journal)
            await _enforce_approval(ctx, change, [*reasons, *await usage.reserve_amounts()])
        if gate.is_approved(change.approval_key):
            await usage.release_amounts()
        yield usage
    except ServiceError:
        if len(journal.entries) == entry_count:  # A change with an unknown outcome stays in the journal.
            await usage.release_amounts()
        raise


async def _enforce_approval(ctx: WriteContext, change: Change, reasons: list[ApprovalReason]) -> None:
    """Raise `ApprovalRequiredError` if there are `reasons`, and no approval covers `change`."""
    gate = ctx.work.approval_gate
    if not reasons and not change.is_persistent:
        return
    if await _matches_planned_step(ctx, change):
        ctx.work.journal.exempt_records |= change.get_existing_records()
        gate.mark_change_approved(change.approval_key)
        return
    if reasons and await _has_approved_arguments(ctx, change):
        reasons = _remove_approved_reasons(gate.scope, reasons)

    # An approved call must match the approved summary, even if `reasons` is now empty.
    if reasons or gate.has_unredeemed_approval:
        await check_odoo_permissions(ctx, change)
        require_approval(ctx, await build_approval_summary(ctx, change), reasons)
        gate.mark_change_approved(change.approval_key)
    elif not gate.covers_unplanned_changes:
        gate.record_undisplayed_change()
    await apply_undo_limits(ctx, [change])


async def collect_approval_reasons(
    ctx: WriteContext, changes: Sequence[Change], journal: ChangeJournal
) -> list[ApprovalReason]:
    """Return each distinct reason why `changes`, sent after the entries of `journal`, require approval."""
    reasons = await _collect_record_reasons(ctx, changes, journal)
    return [*reasons, *await find_hourly_limit_reasons(ctx, changes, journal)]


async def _collect_record_reasons(
    ctx: WriteContext, changes: Sequence[Change], journal: ChangeJournal
) -> list[ApprovalReason]:
    """Return the reasons that don't depend on the caller's hourly totals."""
    reasons = set(find_approval_reasons(ctx.policy, changes, journal))
    reasons.update(await find_undo_limit_reasons(ctx, changes, journal))
    reasons.update(await find_confirmed_document_reasons(ctx, changes))
    return sorted(reasons)


async def _matches_planned_step(ctx: WriteContext, change: Change) -> bool:
    """Return True if `change` is the planned change that the approved page displayed for the current batch step."""
    gate = ctx.work.approval_gate
    if not gate.scope.effects or not change.record_changes:
        return False
    summary = await build_approval_summary(ctx, change)
    return gate.covers_planned_change(summary.effects, summary.fingerprint)


async def _has_approved_arguments(ctx: WriteContext, change: Change) -> bool:
    """Return True if a page displayed the arguments of `change`, and each of its records is approved or new."""
    if not ctx.work.approval_gate.covers_unplanned_changes:
        return False
    journal = ctx.work.journal
    approved_records = ctx.work.approval_gate.scope.records | journal.exempt_records | journal.get_created_records()
    records = change.get_existing_records() - approved_records
    if await is_wizard_button_call(ctx, change):
        records = {(model, record_id) for model, record_id in records if model != change.model}
    return not records


def _remove_approved_reasons(scope: ApprovedScope, reasons: list[ApprovalReason]) -> list[ApprovalReason]:
    """Return `reasons` without the `ask` rules, and without the other reasons that the page displayed."""
    return [
        reason for reason in reasons if reason.resolution_hint != ASK_RULE_HINT and reason.text not in scope.reasons
    ]


def require_approval(ctx: WriteContext, summary: ApprovalSummary, reasons: list[ApprovalReason]) -> None:
    """Redeem the call's approval, or raise if the call has no approval that matches `summary.fingerprint`."""
    if not ctx.work.approval_gate.has_unredeemed_approval:
        raise ApprovalRequiredError(build_approval_message(ctx, reasons), summary, reasons)
    ctx.work.approval_gate.redeem_approval(summary.fingerprint, extract_page_details(summary.sections))


def build_approval_message(ctx: CallContext, reasons: list[ApprovalReason]) -> str:
    """Return the error message that lists `reasons` and their resolution hints for the agent."""
    hint = ctx.policy.format_resolution_hint(" and ".join(dict.fromkeys(reason.resolution_hint for reason in reasons)))
    return f"{'. '.join(reason.text + reason.detail for reason in reasons)}, so a person must approve it. {hint}"


async def check_odoo_permissions(ctx: CallContext, change: Change) -> None:
    """Raise `AccessDeniedError` if Odoo's access rights deny the user an operation of `change`."""
    if get_model_rules(change.model).save_context:  # With `save_context`, Odoo checks user groups instead.
        return
    for model, operation in {(record_change.model, record_change.action) for record_change in change.record_changes}:
        if operation in WRITE_OPERATIONS and not await has_model_access(ctx.odoo, model, operation):
            raise AccessDeniedError(f"Odoo does not let this user {operation} {model} records.")
