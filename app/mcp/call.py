"""The setup of every tool call, resource read and prompt: its caller, rate limit, audit line and locks."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fastmcp.server.dependencies import get_context, get_http_request

from app import Json
from app.audit import AuditRecord, audit_call
from app.caller import Caller, RequestInfo
from app.context.approval_gate import ApprovalGate
from app.context.call_context import CallContext
from app.context.unit_of_work import UnitOfWork, WriteContext
from app.errors import InvalidCredentialError, ServiceError, StoreUnavailableError
from app.jobs.control import DetachedJobControl
from app.jobs.repository import JobRepository
from app.mcp.results import dump_json, limit_result_size
from app.operations.call_setup import open_call_context
from app.results import Result
from app.rows.redaction import redact_output
from app.service import Service
from app.storage import Scope
from app.storage.file_store import FileStore
from app.storage.hourly_totals import HourlyTotals
from app.storage.mail_history import MailHistory
from app.undo.repository import UndoLogRepository
from app.utils.admission import MemoryReservation


@dataclass(frozen=True)
class Call:
    """The services and per-call state that a tool function receives in addition to its arguments."""

    service: Service
    ctx: CallContext
    work: UnitOfWork
    file_store: FileStore
    request_info: RequestInfo
    scope: Scope

    @property
    def owner(self) -> str:
        """The owner of this call's jobs, undo logs and feed cursors."""
        return self.scope.owner

    @property
    def write_ctx(self) -> WriteContext:
        """The context for functions that lock records or send changes."""
        hourly_totals = HourlyTotals(self.service.encrypted_store.backend, self.scope.build_hourly_total_prefix())
        mail_history = MailHistory(self.service.encrypted_store, self.scope)
        return WriteContext.from_call_context(
            self.ctx, self.work, hourly_totals, mail_history, self.undo_logs.fetch_quota_usage
        )

    @property
    def jobs(self) -> JobRepository:
        """The caller's jobs."""
        return JobRepository(self.service.encrypted_store, self.scope, self.work.locks)

    @property
    def undo_logs(self) -> UndoLogRepository:
        """The caller's undo logs."""
        return UndoLogRepository(self.service.encrypted_store, self.scope)

    def build_approval_url(self, token: str) -> str:
        """Return the URL of the page for the approval request `token`."""
        return f"{self.file_store.base_url or self.service.pages_url}/approvals/{token}"

    async def report_progress(self, done: int, total: int) -> None:
        """Report progress to the call's job, and to its MCP client."""
        self.work.job.set_progress(done, total)
        with suppress(Exception):  # A disconnected client must not abort an import.
            await get_context().report_progress(done, total)

    async def finalize_result(self, result: Result, max_bytes: int | None = None) -> Json:
        """Return `result` as JSON with the call's notes, redacted, and within `max_bytes` or MCP_MAX_RESULT_BYTES."""
        result.not_stored = self.work.journal.not_stored
        if result.not_stored:
            result.add_note(f"Odoo did not keep {len(result.not_stored)} of the given values: see `not_stored`.")
        for note in self.ctx.notes:
            result.add_note(note)
        return await limit_result_size(
            self.ctx,
            result,
            max_bytes or self.service.settings.mcp_max_result_bytes,
            self.file_store,
            has_written=bool(self.work.journal.entries),
        )


ToolFunction = Callable[[Any, Call], Awaitable[Any]]


def get_request_info(service: Service) -> RequestInfo:
    """Return the `RequestInfo` of the current HTTP request. Over stdio, build a `RequestInfo` for the local caller."""
    try:
        request_info: RequestInfo = get_http_request().scope["request_info"]
    except RuntimeError:
        assert service.local_caller, "only stdio has no request"
        return RequestInfo(service.local_caller, None, secrets.token_hex(8))
    return request_info


@asynccontextmanager
async def admit_call(service: Service, request_info: RequestInfo, name: str) -> AsyncIterator[AuditRecord]:
    """Count the call `name` against the caller's rate limit, and yield its audit record."""
    with audit_call(request_info.caller.name, name, request_info.request_id) as audit_record:
        await service.consume_call_quota(request_info.caller)
        try:
            yield audit_record
        except InvalidCredentialError as error:
            advice = await _invalidate_credential(service, request_info.caller)
            raise error.with_message(f"{error} {advice}") from None


@asynccontextmanager
async def open_call(
    service: Service,
    request_info: RequestInfo,
    odoo_context: Json,
    audit_record: AuditRecord,
    *,
    changes_data: bool = False,
) -> AsyncIterator[Call]:
    """Yield a `Call` that has no job and no approval. Its locks and its memory reservation are released on exit."""
    caller, database_scope = request_info.caller, await service.resolve_database_scope()
    locks, reservation = service.create_lock_set(database_scope), MemoryReservation(service.memory)
    try:
        ctx = await open_call_context(service.odoo, caller, odoo_context, reservation)
        work = UnitOfWork(locks, audit_record.journal, ApprovalGate(), DetachedJobControl())
        file_store = FileStore(service.encrypted_store, caller.name, request_info.base_url)
        try:
            scope = await service.resolve_scope(service.odoo.create_connection(caller.credential))
        except StoreUnavailableError:
            if changes_data:
                raise
            scope = database_scope  # A read must work during a store outage.
        yield Call(service, ctx, work, file_store, request_info, scope.with_caller(caller.name, ctx.user.id))
    finally:
        reservation.shrink_to(0)
        await locks.release_all()


def format_error(request_info: RequestInfo, error: ServiceError) -> str:
    """Return `error` as JSON text, redacted by the caller's policy."""
    return dump_json(redact_output(request_info.caller.policy, error.to_json()))


async def _invalidate_credential(service: Service, caller: Caller) -> str:
    """Evict or revoke the credential of `caller` that Odoo rejected, and return recovery instructions."""
    if service.odoo_keys and caller.uses_bearer_api_key:
        service.odoo_keys.evict_caller(caller)
        return "Create a new API key in Odoo."
    if service.oauth and caller.grant:
        await service.oauth.revoke_grant(caller.grant)
        return "Your sign-in has ended. Sign in again."
    return "The operator must fix the service's Odoo account."
