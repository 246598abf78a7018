"""The components that all requests share, and their lifespan."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog

from app import Json
from app.approvals.lookup import InstanceApprovalRepository
from app.approvals.repository import ApprovalRequest
from app.auth import rate_limits
from app.auth.oauth import SignInProvider
from app.auth.odoo_keys import OdooKeyAuthenticator
from app.auth.tokens import build_callers_by_digest, build_service_caller, get_service_credential
from app.caller import Caller, RequestInfo
from app.errors import InvalidSettingError
from app.odoo import Connection, OdooInstance
from app.odoo.fingerprint import fetch_database_fingerprint
from app.odoo.http_client import Transport
from app.policy import load_policy_file
from app.settings import Settings, is_loopback
from app.storage import EncryptedStore, LocalStore, LockSet, RedisStore, Scope, compute_digest
from app.storage.instances import InstanceRegistry
from app.utils.admission import AdmissionQueue
from app.utils.concurrency import spawn_task
from app.utils.units import MIB, MINUTE

CLEANUP_INTERVAL_SECONDS = MINUTE
CLOSE_TIMEOUT_SECONDS = 2
BULK_MEMORY_BUDGET_BYTES = 704 * MIB  # Limits the process's total memory usage to 1 GiB.


class Service:
    """The settings, policies, Odoo instance, store and active calls of one process."""

    # A callback, set by the MCP server, that runs an approved call. The strings are the approval token and the
    # approver's login.
    run_approved: Callable[[RequestInfo, str, ApprovalRequest, str], Coroutine[Any, Any, Json]]

    def __init__(self, settings: Settings, *, stdio: bool = False, odoo_transport: Transport | None = None) -> None:
        self.settings = settings
        policies = self.policies = load_policy_file(settings)
        self._callers_by_digest = build_callers_by_digest(settings, policies)
        self.local_caller = self._build_local_caller(stdio)  # The caller of every request if no token is required.

        self.odoo = OdooInstance(settings, odoo_transport)
        self.encrypted_store = _open_encrypted_store(settings, stdio)
        self.scope = Scope(settings.odoo_url, settings.odoo_db)
        self.approvals = InstanceApprovalRepository(self.encrypted_store, self.scope, self.resolve_scope)
        self.pages_url = ""  # Over stdio, the loopback address of the approval page.
        self.oauth = None
        if settings.mcp_sign_in and not stdio:
            self.oauth = SignInProvider(settings.base_url, self.encrypted_store, policies, self.scope)
        self.odoo_keys = None
        if settings.mcp_accept_odoo_keys:
            self.odoo_keys = OdooKeyAuthenticator(
                self.odoo, self.encrypted_store.backend, policies, get_service_credential(settings)
            )
        self.memory = AdmissionQueue(BULK_MEMORY_BUDGET_BYTES)
        self.active_calls: set[asyncio.Task[Any]] = set()
        self.is_shutting_down = False

    async def find_caller_by_token(self, token: str) -> Caller | None:
        """Return the caller that the bearer `token` authenticates, or `local_caller` if no token is required."""
        if caller := self.local_caller or self._callers_by_digest.get(compute_digest(token)):
            return caller
        return await self.oauth.find_caller_by_token(token) if self.oauth and token else None

    async def find_caller_by_name(self, name: str, grant: str | None) -> Caller | None:
        """Return the caller `name`, or None if the caller's token was removed or the OAuth `grant` has ended."""
        if grant:
            return await self.oauth.find_caller_by_grant(grant) if self.oauth else None
        callers = (self.local_caller, *self._callers_by_digest.values())
        return next((caller for caller in callers if caller and caller.name == name), None)

    async def resolve_scope(self, connection: Connection | None = None) -> Scope:
        """Return `scope` with the database's name and namespace, which may require requests to Odoo and to the store.

        The database is identified through `connection`, or else through the service's account if there is one.
        """
        registry = InstanceRegistry(self.encrypted_store, await self.resolve_database_scope())
        if not connection and (credential := get_service_credential(self.settings)):
            connection = self.odoo.create_connection(credential)
        if not connection:
            return await registry.find_scope_by_url()

        async def register_database() -> Scope:
            return await registry.register_database(await fetch_database_fingerprint(connection))

        return await self.odoo.get_metadata("scope", register_database)

    async def resolve_database_scope(self) -> Scope:
        """Return `scope` with only the database's name, which suffices for lock keys."""
        return self.scope.with_database(await self.odoo.get_database_name())

    def create_lock_set(self, scope: Scope) -> LockSet:
        """Return an empty `LockSet` for `scope`, which must include the database name."""
        return LockSet(self.encrypted_store.backend, scope, self.settings.odoo_commit_timeout)

    async def consume_call_quota(self, caller: Caller, amount: int = 1) -> None:
        """Count `amount` calls against the rate limit of `caller`. Raise RateLimitError above the limit."""
        if rate := self.settings.mcp_rate_limit:
            await rate_limits.consume_quota(self.encrypted_store.backend, rate, caller.name, "calls", amount)

    def spawn_call[T](self, call: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `call` in a task that survives a client disconnect, so that the outcome is always recorded.

        `drain_calls` waits for the task at shutdown.
        """
        task = spawn_task(call)
        self.active_calls.add(task)
        task.add_done_callback(self.active_calls.discard)
        return task

    async def drain_calls(self) -> None:
        """Set `is_shutting_down`, and wait up to ODOO_TIMEOUT seconds for `active_calls` to finish."""
        self.is_shutting_down = True
        if self.active_calls:
            await asyncio.wait(self.active_calls, timeout=self.settings.odoo_timeout)

    @asynccontextmanager
    async def run_lifespan(self) -> AsyncIterator[None]:
        """Clean up the store periodically. On exit, drain the active calls and close all connections."""
        cleanup_task = spawn_task(self._clean_store_periodically())
        try:
            yield
        finally:
            cleanup_task.cancel()
            await self.drain_calls()
            await self.odoo.close()
            if self.active_calls:  # Their requests have just failed, and the calls must record that.
                await asyncio.wait(self.active_calls, timeout=CLOSE_TIMEOUT_SECONDS)
            await self.encrypted_store.backend.close()

    def _build_local_caller(self, stdio: bool) -> Caller | None:
        settings = self.settings
        if not stdio and (self._callers_by_digest or settings.mcp_sign_in or settings.mcp_accept_odoo_keys):
            return None
        caller = build_service_caller(settings, self.policies)
        if not stdio and (settings.mcp_public_url or not is_loopback(settings.mcp_host)):
            raise InvalidSettingError(
                "With no authentication the service stays on loopback: set MCP_TOKEN, or MCP_SIGN_IN=true"
            )
        return caller

    async def _clean_store_periodically(self) -> None:
        while True:
            try:
                await self.encrypted_store.backend.delete_expired()
            except Exception as error:
                structlog.get_logger().error("sweep failed", exc_info=error)
            await asyncio.sleep(CLEANUP_INTERVAL_SECONDS)


def _open_encrypted_store(settings: Settings, stdio: bool) -> EncryptedStore:
    secret_key = settings.mcp_secret_key.get_secret_value() if settings.mcp_secret_key else ""
    if settings.mcp_redis_url and not stdio:  # Over stdio a file's URL is a path, so files must be stored locally.
        return EncryptedStore(RedisStore(settings.mcp_redis_url.get_secret_value()), secret_key)
    local_store = LocalStore(settings.mcp_data_dir)
    return EncryptedStore(local_store, secret_key or local_store.load_or_create_key())
