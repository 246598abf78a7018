"""Selects the locks that prevent a repetition of a request, and describes them in errors."""

import math
from datetime import datetime, timedelta

import orjson

from app import Json
from app.changes.change import Change, RecordChange
from app.context.unit_of_work import WriteContext
from app.errors import OutcomeUnknownError, ServiceError
from app.storage import Scope, compute_digest


def build_creation_lock_names(change: Change) -> list[str]:
    """Return a lock name for the input of `change`, if the change has no target records, as with a create.

    Defaults are left out, since one such as the current time differs between two attempts of the same change.
    """
    if change.record_changes[0].ids:
        return []
    inputs = change.request or map(_get_input_values, change.iter_record_changes())
    text = orjson.dumps(list(inputs), default=repr, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS).decode()
    return [Scope.build_request_lock_name(compute_digest(text))]


def _get_input_values(record_change: RecordChange) -> tuple[str, str | None, Json]:
    values = {
        name: value for name, value in record_change.get_expected_values().items() if not record_change.lines.get(name)
    }
    return record_change.model, record_change.external_id, values


def select_record_lock_names(ctx: WriteContext, change: Change) -> set[str]:
    """Return the names of the held locks that cover the records which `change` may modify.

    A method, such as a wizard's button, may modify any record that the call has locked.
    """
    held_names = ctx.work.locks.held_names
    if change.request:
        return {name for name in held_names if not Scope.is_entry_lock_name(name)}
    names = {Scope.build_record_lock_name(model, record_id) for model, record_id in change.get_existing_records()}
    return {name for name in (*names, Scope.build_import_lock_name(change.model)) if name in held_names}


def build_timeout_error(cause: ServiceError, operation: str, commit_timeout: float) -> OutcomeUnknownError:
    """Return the error for an `operation` that has timed out while its connection is still open."""
    lock_seconds = math.ceil(commit_timeout)
    return OutcomeUnknownError(
        f"{cause.message} {operation} may or may not happen: Odoo may still commit it, even if a read shows no change. "
        f"Its records stay locked until Odoo responds, or for {lock_seconds} seconds after the connection closes. "
        "Don't send it again: poll `job` with odoo_job, which gives the outcome.",
        lock_seconds=lock_seconds,
    )


def build_lost_response_error(ctx: WriteContext, cause: ServiceError, operation: str) -> OutcomeUnknownError:
    """Return the error for an `operation` whose connection has closed, and which Odoo may still be running."""
    lock_seconds = math.ceil(ctx.work.locks.commit_timeout)
    locked_until = (datetime.now(ctx.timezone) + timedelta(seconds=lock_seconds)).isoformat(timespec="seconds")
    return OutcomeUnknownError(
        f"{cause.message} {operation} may or may not have happened, and Odoo may still commit it, even if a read shows "
        f"no change. Its records stay locked for {lock_seconds} seconds, until {locked_until}. After that, look in "
        "Odoo, and send it again only if it is missing, with a new idempotency_key.",
        lock_seconds=lock_seconds,
    )
