"""ASGI middleware for request validation and authentication, and helpers for requests and error responses."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from typing import override
from urllib.parse import urlsplit

import structlog
from fastmcp.server.auth import AccessToken
from fastmcp.server.http import HostOriginGuardMiddleware
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.caller import Caller, RequestInfo
from app.errors import InvalidCredentialError, InvalidInputError, PayloadTooLargeError, ServiceError
from app.service import Service
from app.utils.units import MIB

BODY_IDLE_TIMEOUT_SECONDS = 60
PROBE_PATHS = ("/health", "/ready")
REQUEST_ID_PATTERN = re.compile(r"[\w-]{8,64}", re.ASCII)
HTTP_STATUS_BY_ERROR_CODE = {
    "invalid_input": 400,
    "access_denied": 401,
    "forbidden": 403,
    "not_found": 404,
    "rate_limited": 429,
}


class _HostValidationMiddleware(HostOriginGuardMiddleware):
    """FastMCP's Host and Origin check, with a log message for this service."""

    @override
    def _log_rejected_host(self, host: str) -> None:
        """Log the rejected `host`. FastMCP's own message names a setting that has no effect here."""
        structlog.get_logger().warning("host refused: if it is yours, add it to MCP_ALLOWED_HOSTS", host=host[:255])


class RequestValidationMiddleware:
    """Assigns a request id, normalizes the path, and validates the Host and Origin headers."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        settings = service.settings
        public_url = urlsplit(settings.mcp_public_url or "")
        hosts = [*settings.mcp_allowed_hosts, *filter(None, [public_url.hostname])]
        self._app = app
        self._base_path = settings.base_path
        self._host_guard = _HostValidationMiddleware(
            app,
            allowed_hosts=hosts or ([] if service.local_caller else ["*"]),
            allowed_origins=[f"{public_url.scheme}://{public_url.netloc}"] if public_url.netloc else [],
            mode="strict",
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = self._normalize_path(scope["path"])
        scope["root_path"], scope["path"] = self._base_path, self._base_path + path
        client_request_id = Headers(scope=scope).get("x-request-id", "")
        scope["request_id"] = (
            client_request_id if REQUEST_ID_PATTERN.fullmatch(client_request_id) else secrets.token_hex(8)
        )

        async def send_with_request_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("x-request-id", scope["request_id"])
            await send(message)

        return await (self._app if path in PROBE_PATHS else self._host_guard)(scope, receive, send_with_request_id)

    def _normalize_path(self, path: str) -> str:
        """Strip the base path, unless a proxy already did, and an endpoint's trailing slash from `path`."""
        if path.rstrip("/").startswith(f"{self._base_path}/"):
            path = path.removeprefix(self._base_path)
        return path.rstrip("/") if path in ("/mcp/", "/sse/", "/files/") else path


class AuthenticationMiddleware:
    """Authenticates the bearer token of every request, and stores a `RequestInfo` in the ASGI scope."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            caller = await self._authenticate_token(token.strip() if scheme.lower() == "bearer" else "", scope)
        except InvalidCredentialError as error:
            return await self._build_challenge_response(scope, error, has_token=bool(token))(scope, receive, send)
        scope["request_info"] = RequestInfo(caller, get_base_url(self._service, scope), scope["request_id"])
        # The SSE transport compares this user with a stream's owner before it accepts a message for the stream.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller.name, scopes=[]))
        return await self._app(scope, receive, send)

    async def _authenticate_token(self, token: str, scope: Scope) -> Caller:
        if caller := await self._service.find_caller_by_token(token):
            return caller
        if self._service.odoo_keys and ":" in token:
            return await self._service.odoo_keys.authenticate_token(
                token, get_client_address(scope), scope["request_id"]
            )
        raise InvalidCredentialError("Send a valid token as Authorization: Bearer TOKEN.")

    def _build_challenge_response(self, scope: Scope, error: InvalidCredentialError, *, has_token: bool) -> Response:
        challenge_params = ['error="invalid_token"'] if has_token else ['realm="odoo-mcp-service"']
        if self._service.oauth:
            resource = "sse" if scope["path"].endswith(("/sse", "/messages/")) else "mcp"
            challenge_params.append(
                f'resource_metadata="{self._service.settings.base_url}/.well-known/oauth-protected-resource/{resource}"'
            )
        return JSONResponse(error.to_json(), 401, {"WWW-Authenticate": f"Bearer {', '.join(challenge_params)}"})


def get_client_address(scope: Scope) -> str:
    """Return the client's IP address, or an empty string if it is unknown."""
    return str((scope.get("client") or ("",))[0])


def get_base_url(service: Service, scope: Scope) -> str:
    """Return MCP_PUBLIC_URL if it is set, and otherwise the scheme and host of the request."""
    headers = Headers(scope=scope)
    protocol = "https" if headers.get("x-forwarded-proto") == "https" else scope["scheme"]
    return service.settings.mcp_public_url or f"{protocol}://{headers.get('host')}"


async def build_error_response(_request: Request, error: Exception) -> Response:
    """Convert a `ServiceError` to a JSON response with the matching HTTP status."""
    assert isinstance(error, ServiceError)
    retry_after = error.details.get("retry_after")
    status = 413 if isinstance(error, PayloadTooLargeError) else HTTP_STATUS_BY_ERROR_CODE.get(error.code, 503)
    return JSONResponse(error.to_json(), status, {"Retry-After": str(retry_after)} if retry_after else None)


async def stream_limited_body(request: Request, max_bytes: int, hint: str) -> AsyncIterator[bytes]:
    """Yield the request body in chunks. Raise `PayloadTooLargeError`, with `hint`, if the body exceeds `max_bytes`."""
    error = PayloadTooLargeError(f"The request is over {max_bytes // MIB} MiB. {hint}")
    if int(request.headers.get("content-length") or 0) > max_bytes:
        raise error
    size = 0
    chunks = request.stream()
    while (chunk := await _receive_chunk(chunks)) is not None:
        if (size := size + len(chunk)) > max_bytes:
            raise error
        yield chunk


async def _receive_chunk(chunks: AsyncIterator[bytes]) -> bytes | None:
    """Return the next of `chunks`, or None at the end. Raise `InvalidInputError` if the sender has stalled."""
    try:
        async with asyncio.timeout(BODY_IDLE_TIMEOUT_SECONDS):
            return await anext(chunks, None)
    except TimeoutError:
        raise InvalidInputError(
            f"No part of the request body arrived for {BODY_IDLE_TIMEOUT_SECONDS} seconds. Send it again."
        ) from None
