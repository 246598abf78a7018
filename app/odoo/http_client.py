"""The HTTP client for Odoo, which stores no cookies, follows no redirects and never retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
import orjson
import structlog
from httpx_aiohttp import AiohttpTransport

from app import NAME, VERSION, Json
from app.errors import (
    InvalidInputError,
    InvalidSettingError,
    MisconfiguredError,
    OdooUnavailableError,
    ResponseLostError,
)
from app.odoo.errors import OdooTimeoutError, translate_exception, translate_http_status
from app.odoo.pool import RequestPool
from app.utils.concurrency import spawn_task
from app.utils.units import HOUR

DEFAULT_HEADERS = {"User-Agent": f"{NAME}/{VERSION}", "Accept-Encoding": "gzip"}
CONNECT_TIMEOUT_SECONDS = 10
LATE_RESPONSE_TIMEOUT_SECONDS = HOUR

Transport = httpx.AsyncBaseTransport

log = structlog.get_logger()


class WriteHooks(NamedTuple):
    """The callbacks of a request that changes data."""

    before_send: Callable[[], Awaitable[None]]  # Runs after all queueing and sign-in. An exception prevents sending.
    on_timeout: Callable[[OdooTimeoutError], Awaitable[None]]


active_write_hooks = ContextVar[WriteHooks | None]("active_write_hooks", default=None)


class HttpClient:
    """Sends requests to the Odoo at `url`, each in a slot of `pool`. `transport` defaults to an aiohttp transport."""

    def __init__(self, url: str, pool: RequestPool, timeout: float, transport: Transport | None = None) -> None:
        self.url = url
        self._pool = pool
        self._timeout = timeout
        self._extensions = {"timeout": {"connect": min(CONNECT_TIMEOUT_SECONDS, timeout / 2)}}
        # The transport is used directly: `httpx.AsyncClient` would send one user's cookie with another user's request.
        self._transport = transport or AiohttpTransport(
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2), proxy=_get_proxy(url)
        )

    async def post(self, path: str, body: Json, headers: dict[str, str]) -> httpx.Response:
        """Send `body` as JSON to `path`, and return the response for any status code."""
        try:
            content = orjson.dumps(body)
        except TypeError as error:
            raise InvalidInputError(f"A value can't be sent as JSON: {error}.") from None
        return await self._send_request("POST", path, content, {"Content-Type": "application/json", **headers})

    async def get(self, path: str, headers: dict[str, str]) -> httpx.Response:
        """Send a GET request to `path`, and return the response for any status code."""
        return await self._send_request("GET", path, None, headers)

    async def call_route(self, path: str, params: Json, headers: dict[str, str] | None = None) -> Any:
        """Call the JSON-RPC route at `path`, and return its result."""
        return parse_rpc_result(await self.post(path, build_rpc_body(params), headers or {}))

    async def close(self) -> None:
        """Close the transport and its connections."""
        await self._transport.aclose()

    async def _send_request(
        self, method: str, path: str, content: bytes | None, headers: dict[str, str]
    ) -> httpx.Response:
        request = httpx.Request(
            method, self.url + path, content=content, headers=DEFAULT_HEADERS | headers, extensions=self._extensions
        )
        async with AsyncExitStack() as slot:
            await slot.enter_async_context(self._pool.acquire_slot())
            started_at = time.perf_counter()
            if hooks := active_write_hooks.get():
                response = await self._fetch_write_response(request, hooks, slot)
            else:
                response = await self._fetch_response(request, self._timeout)
        log.debug(
            "odoo request",
            route=request.url.path,
            status=response.status_code,
            bytes=len(response.content),
            duration_ms=round((time.perf_counter() - started_at) * 1000, 1),
        )
        response.request = request
        return response

    async def _fetch_write_response(
        self, request: httpx.Request, hooks: WriteHooks, slot: AsyncExitStack
    ) -> httpx.Response:
        """Send `request`. After the timeout, release the pool's `slot` and continue to wait for the response."""
        await hooks.before_send()
        task = spawn_task(self._fetch_response(request, self._timeout + LATE_RESPONSE_TIMEOUT_SECONDS))
        try:
            await asyncio.wait([task], timeout=self._timeout)
            if not task.done():
                await slot.aclose()
                await hooks.on_timeout(_report_timeout(request, self._timeout))
            return await task
        finally:
            task.cancel()

    async def _fetch_response(self, request: httpx.Request, timeout_seconds: float) -> httpx.Response:
        """Send `request` and read the whole body. Translate a timeout or a network error into a service error."""
        try:
            async with asyncio.timeout(timeout_seconds):
                response = await self._transport.handle_async_request(request)
                try:
                    await response.aread()
                finally:
                    await response.aclose()
        except TimeoutError:
            raise _report_timeout(request, timeout_seconds) from None
        except (httpx.HTTPError, aiohttp.ClientError) as error:
            log.warning("odoo request failed", route=request.url.path, cause=_describe_cause(error))
            raise _translate_network_error(error) from None
        return response


def build_rpc_body(params: Json) -> Json:
    """Return the JSON-RPC request body for `params`."""
    return {"jsonrpc": "2.0", "method": "call", "id": 1, "params": params}


def parse_rpc_result(response: httpx.Response) -> Any:
    """Return the result of a JSON-RPC `response`, or raise its error."""
    body = parse_json(response)
    if not isinstance(body, dict) or "jsonrpc" not in body:
        raise translate_http_status(response)
    if "error" in body:
        raise translate_exception(body["error"].get("data") or body["error"])
    return body.get("result")  # If the method returned None, the body has neither `result` nor `error`.


def parse_json(response: httpx.Response) -> Any:
    """Return the JSON body of `response`. If the body isn't JSON, raise the error for the HTTP status."""
    try:
        return orjson.loads(response.content)
    except orjson.JSONDecodeError:
        raise translate_http_status(response) from None


def _report_timeout(request: httpx.Request, timeout_seconds: float) -> OdooTimeoutError:
    log.warning("odoo request failed", route=request.url.path, cause="ODOO_TIMEOUT has passed")
    return OdooTimeoutError(f"Odoo did not respond within {timeout_seconds:g} seconds.")


def _get_proxy(url: str) -> httpx.Proxy | None:
    """Return the HTTPS_PROXY that applies to `url`. HTTP_PROXY is ignored, to avoid exposing plaintext passwords."""
    url_parts, proxy_url = urlsplit(url), getproxies().get("https")
    if not proxy_url or url_parts.scheme != "https" or proxy_bypass(url_parts.netloc):
        return None
    try:
        return httpx.Proxy(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    except ValueError, httpx.InvalidURL:
        raise InvalidSettingError("HTTPS_PROXY: write it like http://proxy.example.com:3128") from None


def _describe_cause(error: Exception) -> str:
    """Return the type and the OS error or status of `error`, without the message, which may quote the request."""
    cause = error.__cause__ or error
    reason = getattr(cause, "strerror", None) or getattr(cause, "status", None)
    return f"{type(cause).__name__}: {reason}" if reason else type(cause).__name__


def _translate_network_error(error: Exception) -> OdooUnavailableError:
    # The transport raises ConnectError both for a failed connection and for a disconnect after sending. Only
    # `__cause__` distinguishes the two cases.
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientSSLError):
        return MisconfiguredError(
            "TLS to Odoo failed. Check the scheme in ODOO_URL, or set SSL_CERT_FILE for a private CA."
        )
    if isinstance(cause, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
        return OdooUnavailableError(
            "The proxy does not connect to Odoo. If this persists, check HTTPS_PROXY and NO_PROXY."
        )
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return OdooUnavailableError("Odoo can't be reached. It may be restarting; if this persists, check ODOO_URL.")
    return ResponseLostError("The connection to Odoo closed before a response arrived.")
