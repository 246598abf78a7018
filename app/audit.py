"""Writes an audit line for each call and each write, and updates the metrics. No secret or field value is recorded."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import structlog
from structlog.contextvars import bound_contextvars

from app import Json
from app.context.journal import ChangeJournal, JournalEntry, summarize_entries
from app.errors import (
    InvalidCredentialError,
    OdooUnavailableError,
    OutcomeUnknownError,
    ServiceError,
    StoreUnavailableError,
)
from app.odoo.errors import OdooServerError
from app.utils import metrics

MAX_LOGGED_IDS = 100
NAME_PATTERN = re.compile(r"[\w.]{1,128}", re.ASCII)
# Errors that the operator must fix. `cause` is logged only for these types, since other errors may quote field values.
OPERATIONAL_ERRORS = (
    OdooUnavailableError,
    OutcomeUnknownError,
    StoreUnavailableError,
    InvalidCredentialError,
    OdooServerError,
)

log = structlog.get_logger()


@dataclass
class AuditTarget:
    """The model, method and records that a call names."""

    model: str = ""
    method: str = ""
    ids: list[int] = field(default_factory=list)
    dry_run: bool = False
    other_models: list[str] = field(default_factory=list)


@dataclass
class AuditRecord:
    """The data of a call's audit line, updated during the call so that the data is also logged on failure."""

    caller: str = ""
    tool: str = ""
    request_id: str = ""
    target: AuditTarget = field(default_factory=AuditTarget)
    journal: ChangeJournal = field(default_factory=ChangeJournal)
    job: str | None = None
    approver: str | None = None


@contextmanager
def audit_call(caller: str, tool: str, request_id: str) -> Iterator[AuditRecord]:
    """Yield an `AuditRecord`, and on exit log the record and update the metrics.

    An unexpected exception is logged, and replaced by a ServiceError that reveals only `request_id`.
    """
    audit_record, start_time = AuditRecord(caller, tool, request_id), time.perf_counter()
    outcome, cause = "cancelled", None
    try:
        with bound_contextvars(request_id=request_id):
            yield audit_record
        outcome = "ok"
    except ServiceError as error:
        outcome = error.code
        cause = error.cause if isinstance(error, OPERATIONAL_ERRORS) else None
        raise
    except Exception as error:
        outcome = ServiceError.code
        log.error("call failed", request_id=request_id, exc_info=error)
        raise ServiceError(
            f"The service failed; its log has the request id {request_id}. If the call was a write, look in Odoo first."
        ) from None
    finally:
        duration_seconds = time.perf_counter() - start_time
        metrics.CALLS.labels(tool, outcome).inc()
        metrics.CALL_SECONDS.labels(tool).observe(duration_seconds)
        log.info(
            "call",
            request_id=request_id,
            caller=caller,
            tool=tool,
            **_build_log_fields(audit_record, cause),
            outcome=outcome,
            duration_ms=round(duration_seconds * 1000, 1),
        )


def log_write(audit_record: AuditRecord, method: str, entries: list[JournalEntry]) -> None:
    """Log the request for `method` with the journal `entries`. Call it before sending, in case of a crash."""
    optional_fields = {"job": audit_record.job, "approver": audit_record.approver}
    log.info(
        "write",
        request_id=audit_record.request_id,
        caller=audit_record.caller,
        tool=audit_record.tool,
        model=entries[0].model,
        method=_sanitize_name(method),
        changes=summarize_entries(entries),
        change=audit_record.journal.change_id,
        **{name: value for name, value in optional_fields.items() if value},
    )


def log_abandoned_call(audit_record: AuditRecord, outcome: str, changes: list[Json], change_id: str) -> None:
    """Log the `call` line of a job whose process has stopped, with the `changes` that the job had stored."""
    log.info(
        "call",
        request_id=audit_record.request_id,
        caller=audit_record.caller,
        tool=audit_record.tool,
        **_build_log_fields(audit_record, "The service stopped while the job was running.")
        | {"changes": changes}
        | ({"change": change_id} if change_id else {}),
        outcome=outcome,
        duration_ms=None,
    )


def _build_log_fields(audit_record: AuditRecord, cause: str | None) -> Json:
    target, journal = audit_record.target, audit_record.journal
    optional_fields = {
        "other_models": [_sanitize_name(model) for model in target.other_models],
        "job": audit_record.job,
        "change": journal.change_id if journal.entries else None,
        "approver": audit_record.approver,
        "cause": cause,
    }
    return {
        "model": _sanitize_name(target.model),
        "method": journal.button or _sanitize_name(target.method),
        "ids": list(dict.fromkeys([*target.ids, *journal.get_ids(target.model)]))[:MAX_LOGGED_IDS],
        "changes": journal.summarize(),
        "dry_run": target.dry_run,
        **{name: value for name, value in optional_fields.items() if value},
    }


def _sanitize_name(text: str) -> str | None:
    """Return `text` if it has the form of a technical name, so that arbitrary input never reaches the log."""
    return text if NAME_PATTERN.fullmatch(text) else None
