"""Defines `apply_change`, the only function that sends changes to Odoo."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from app.approvals.enforcement import authorize_transaction
from app.approvals.hourly_limits import HourlyUsage
from app.approvals.mail_observer import MailObserver
from app.changes.authorization import is_subject_to_record_limit
from app.changes.change import Change, ChangeKind
from app.changes.transactions import build_request
from app.changes.verification import pair_changes_with_ids, verify_stored_values
from app.context.commit_log import CommitLog
from app.context.journal import JournalEntry
from app.context.unit_of_work import WriteContext
from app.errors import OutcomeUnknownError, ResponseLostError, ServiceError, StoreUnavailableError
from app.odoo import Connection, rpc
from app.odoo.channels import RpcRequest
from app.odoo.errors import OdooServerError, ResultLostError
from app.odoo.http_client import WriteHooks
from app.odoo.saving import parse_loaded_ids, parse_returned_ids
from app.storage import Scope
from app.undo.pending import build_pending_creation
from app.undo.recorder import UndoRecorder
from app.write_path.conflicts import check_edit_conflicts, record_written_values
from app.write_path.write_locks import (
    build_creation_lock_names,
    build_lost_response_error,
    build_timeout_error,
    select_record_lock_names,
)


class AppliedChange(NamedTuple):
    """The outcome of a committed change."""

    ids: list[int]  # The records that were created or acted on.
    result: Any  # The return value of Odoo's method.


async def apply_change(ctx: WriteContext, change: Change) -> AppliedChange:
    """Authorize `change`, send it at most once as one transaction, record it for undo, and verify the stored values."""
    await ctx.work.lock_records(change.get_existing_records())
    async with authorize_transaction(ctx, change) as usage:
        recorder, observer = await asyncio.gather(
            UndoRecorder.start_recording(ctx, change), MailObserver.start_observing(ctx, change)
        )
        await check_edit_conflicts(ctx, change, recorder.before if recorder else None)
        applied = await (
            _commit_change(ctx, change, recorder) if change.is_persistent else _send_repeatable_change(ctx, change)
        )

    record_written_values(ctx, change, applied.ids)
    checks = [_record_commit(ctx, recorder, applied.ids)] if recorder else []
    if observer:
        checks.append(_record_mail(ctx, observer, usage, applied.ids))
    # An import is verified once after its last transaction, since a later row may overwrite an earlier row.
    if not change.request and change.kind is not ChangeKind.IMPORT:
        checks.append(verify_stored_values(ctx, pair_changes_with_ids(change.record_changes, applied.ids)))
    await asyncio.gather(*checks)
    return applied


async def _commit_change(ctx: WriteContext, change: Change, recorder: UndoRecorder | None) -> AppliedChange:
    """Record the persistent `change` in the job, the undo log and the audit log, and then send it under its locks."""
    journal, locks, commit_log = ctx.work.journal, ctx.work.locks, _get_commit_log(ctx)
    request, context = await build_request(ctx, change)
    pending = await recorder.build_pending_transaction() if recorder else None
    request_locks = {commit_log.prepare_request(), *build_creation_lock_names(change)}
    await locks.acquire([*request_locks, Scope.build_undo_lock_name(commit_log.change_id)])
    operation = f"{request.model}.{request.method}"
    hooks = _build_write_hooks(ctx, operation, request_locks | select_record_lock_names(ctx, change))

    start_index, entries = len(journal.entries), _build_journal_entries(change)
    journal.entries += entries
    journal.unconfirmed_count = len(entries)
    try:
        await ctx.work.job.save_state()
        if start_index == 0:
            ctx.work.job.raise_if_cancelled()
        await commit_log.record_request(request.method, entries, pending)
        applied = await _send_change(replace(ctx.odoo, context=context), change, request, hooks)
    except (ResultLostError, OdooServerError) as error:
        await locks.end_write()
        raise OutcomeUnknownError(
            f"{error.message} {operation} may or may not have happened: look in Odoo before trying again."
        ) from None
    except ResponseLostError as error:
        raise build_lost_response_error(ctx, error, operation) from None
    except ServiceError:
        del journal.entries[start_index:]
        journal.unconfirmed_count = 0
        await commit_log.record_response()
        await _end_write(ctx, request_locks)
        raise

    journal.entries[start_index] = entries[0]._replace(ids=applied.ids)
    journal.unconfirmed_count = 0
    if is_subject_to_record_limit(change):
        journal.counted_records |= change.get_existing_records() - journal.exempt_records
    if recorder and not entries[0].ids:
        await _record_created_ids(ctx, change, applied.ids)
    await _end_write(ctx, request_locks)
    return applied


async def _send_repeatable_change(ctx: WriteContext, change: Change) -> AppliedChange:
    """Send a `change` that is not persistent, and so needs no record and may be repeated."""
    request, context = await build_request(ctx, change)
    return await _send_change(replace(ctx.odoo, context=context), change, request)


async def _send_change(
    odoo: Connection, change: Change, request: RpcRequest, hooks: WriteHooks | None = None
) -> AppliedChange:
    result = await rpc.send_request_once(odoo, request, hooks)
    if request.method == "load" and not change.request:
        result = parse_loaded_ids(result)
    is_create = change.record_changes[0].action == "create"
    return AppliedChange(parse_returned_ids(result) if is_create else _get_target_ids(change), result)


def _build_write_hooks(ctx: WriteContext, operation: str, lock_names: set[str]) -> WriteHooks:
    locks = ctx.work.locks

    async def report_timeout(error: ServiceError) -> None:
        await locks.mark_write_unknown()
        _get_commit_log(ctx).report_timeout(build_timeout_error(error, operation, locks.commit_timeout))

    return WriteHooks(partial(locks.begin_write, lock_names), report_timeout)


async def _end_write(ctx: WriteContext, request_locks: set[str]) -> None:
    await ctx.work.locks.end_write()
    await ctx.work.locks.release(request_locks)


async def _record_created_ids(ctx: WriteContext, change: Change, ids: list[int]) -> None:
    """Store the new `ids` in the undo log and the job, so that a crash during the read-back can't lose them."""
    await _get_commit_log(ctx).record_response(build_pending_creation(change, ids))
    with suppress(StoreUnavailableError):  # Odoo has committed, so the call must not fail.
        await ctx.work.job.save_state()


async def _record_commit(ctx: WriteContext, recorder: UndoRecorder, ids: list[int]) -> None:
    await recorder.finish_recording(ids)
    await _get_commit_log(ctx).record_response()


async def _record_mail(ctx: WriteContext, observer: MailObserver, usage: HourlyUsage, ids: list[int]) -> None:
    """Add the messages that the committed change caused to the journal, and their external emails to `usage`."""
    try:
        messages = await observer.find_sent_messages(ids)
        ctx.work.journal.sent_messages += messages
        recipients = (recipient for message in messages for recipient in message.recipients)
        await usage.record_sent_emails(sum(recipient.external_address_count for recipient in recipients))
    except ServiceError as error:  # Odoo has committed, so the call must not fail.
        ctx.notes.add(f"Done, but `mail` may be incomplete: {error.message}")


def _get_commit_log(ctx: WriteContext) -> CommitLog:
    assert ctx.work.journal.commit_log, "only a tool call sends a persistent change"
    return ctx.work.journal.commit_log


def _get_target_ids(change: Change) -> list[int]:
    return [record_id for record_change in change.record_changes for record_id in record_change.ids]


def _build_journal_entries(change: Change) -> list[JournalEntry]:
    """Return the journal entry for the target records of `change`, followed by an entry for each side effect."""
    side_effects = [
        JournalEntry(side_effect.model, side_effect.action, side_effect.ids, is_side_effect=True)
        for side_effect in change.get_side_effects()
    ]
    return [JournalEntry(change.model, change.record_changes[0].action, _get_target_ids(change)), *side_effects]
