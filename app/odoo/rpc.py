"""The low-level RPC client: calls any method of any model, without policy checks. Only reads are retried."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from structlog.contextvars import bound_contextvars

from app.errors import MisconfiguredError, OdooUnavailableError, UnsupportedError
from app.odoo.channels import Channel, JsonRpcChannel, RpcRequest, WebSessionChannel
from app.odoo.connection import Connection
from app.odoo.errors import NotAuthenticatedError, OdooTimeoutError
from app.odoo.http_client import WriteHooks, active_write_hooks
from app.odoo.sign_in import ADMIN_SESSION_MESSAGE

RETRY_DELAYS_SECONDS = (0.1, 0.4)


async def call_read_method(odoo: Connection, model: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the read-only `method`, and retry after a transient failure."""
    request = RpcRequest(model, method, args, kwargs)
    for delay in RETRY_DELAYS_SECONDS:
        try:
            return await send_request_once(odoo, request)
        except OdooUnavailableError as error:
            if isinstance(error, OdooTimeoutError | MisconfiguredError) or "retry_after" in error.details:
                raise
            await asyncio.sleep(delay)
    return await send_request_once(odoo, request)


async def send_request_once(odoo: Connection, request: RpcRequest, hooks: WriteHooks | None = None) -> Any:
    """Send `request` with the connection's context. With `hooks`, a timeout doesn't end the wait for the response.

    `request` is resent only if Odoo rejected the session or the JSON-2 arguments, so that the method did not run.
    """
    request_with_context = request._replace(kwargs={**request.kwargs, "context": odoo.context})

    async def send_request(channel: Channel) -> Any:
        with bound_contextvars(model=request.model, method=request.method), active_write_hooks.set(hooks):
            return await channel.call_method(request_with_context)

    return await _run_on_authenticated_channel(odoo, send_request)


async def run_on_web_session[T](odoo: Connection, action: Callable[[WebSessionChannel], Awaitable[T]]) -> T:
    """Run `action` on the user's web session. Raise `UnsupportedError` on any other channel type."""

    async def run_action(channel: Channel) -> T:
        if isinstance(channel, JsonRpcChannel) and channel.has_password:
            raise UnsupportedError(ADMIN_SESSION_MESSAGE)
        if not isinstance(channel, WebSessionChannel):
            raise UnsupportedError("Odoo supports this only with a password sign-in, not with an API key.")
        return await action(channel)

    return await _run_on_authenticated_channel(odoo, run_action)


async def run_first_supported_strategy[T](odoo: Connection, feature: str, *strategies: Callable[[], Awaitable[T]]) -> T:
    """Return the result of the first of `strategies` that doesn't raise `UnsupportedError`.

    That strategy's index is cached by `feature` and server version, so later calls run only that strategy.
    """
    key = (feature, (await odoo.get_server_info()).version)
    strategy_indexes = odoo.instance.strategy_indexes
    if key in strategy_indexes:
        return await strategies[strategy_indexes[key]]()
    for index, strategy in enumerate(strategies):
        try:
            result = await strategy()
        except UnsupportedError:
            if strategy is strategies[-1]:
                raise
        else:
            strategy_indexes[key] = index
            break
    return result


async def _run_on_authenticated_channel[T](odoo: Connection, action: Callable[[Channel], Awaitable[T]]) -> T:
    """Run `action` on the user's channel. If the session has expired, sign in again and retry once."""
    channel = None
    async with odoo.instance.pool.bulk_semaphore if odoo.is_bulk else nullcontext():
        for _ in range(2):
            channel = await odoo.instance.get_channel(odoo.credential, expired=channel)
            try:
                return await action(channel)
            except NotAuthenticatedError:
                continue
    raise MisconfiguredError("Odoo accepts the sign-in but then rejects the call. Check ODOO_DB and Odoo's dbfilter.")
