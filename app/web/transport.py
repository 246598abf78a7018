"""The Streamable HTTP endpoint: message size limits, choice of response format, and cancellation."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import anyio
from mcp_types import HEADER_MISMATCH
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.caller import RequestInfo
from app.errors import PayloadTooLargeError
from app.storage.base import report_store_failure
from app.utils.admission import MAX_EXEMPT_BYTES, AdmissionQueue, MemoryReservation
from app.utils.units import MIB
from app.web.middleware import get_client_address, stream_limited_body

MAX_MESSAGE_BYTES = 16 * MIB
MAX_JSON_CONTAINERS = 400_000
UPLOAD_HINT = "Send a file with POST /files."
MESSAGE_MEMORY_FACTOR = 6
MAX_CANCELLABLE_MESSAGE_BYTES = 64 * 1024


class ActiveCall(NamedTuple):
    """A request in progress. `client_key` is the caller's name, IP address and user agent."""

    client_key: tuple[str, ...]
    body: bytes
    disconnected: asyncio.Future[None]


class StreamableHttpEndpoint:
    """Routes each message to `json_app`, which responds with JSON, or to `streaming_app`, which responds with SSE.

    Only SSE can carry progress notifications, but JSON has less overhead, and some clients require JSON.
    """

    def __init__(self, json_app: ASGIApp, streaming_app: ASGIApp) -> None:
        self._json_app = json_app
        self._streaming_app = streaming_app
        self._admission_queue = AdmissionQueue(MESSAGE_MEMORY_FACTOR * MAX_MESSAGE_BYTES)
        self._active_calls: set[ActiveCall] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        reservation = MemoryReservation(self._admission_queue)
        try:
            body = await _read_body(request, reservation)
            await self._dispatch_message(request, body, send)
        except ClientDisconnect:
            return
        finally:
            reservation.shrink_to(0)

    async def _dispatch_message(self, request: Request, body: bytes, send: Send) -> None:
        request_info: RequestInfo = request.scope["request_info"]
        client_key = (
            request_info.caller.name,
            get_client_address(request.scope),
            request.headers.get("user-agent", ""),
        )
        if error_response := _build_version_mismatch_response(request, body):
            return await error_response(request.scope, request.receive, send)
        if b"notifications/cancelled" in body:
            self._cancel_call(client_key, body)
        requests_progress = b'"progressToken"' in body and "text/event-stream" in request.headers.get("accept", "")
        with self._track_call(ActiveCall(client_key, body, request_info.disconnected), request.receive) as receive:
            app = self._streaming_app if requests_progress else self._json_app
            return await app(request.scope, receive, send)

    @contextmanager
    def _track_call(self, call: ActiveCall, receive: Receive) -> Iterator[Receive]:
        """Register `call` as active, and yield a `receive` that replays `call.body` and then awaits the disconnect."""
        pending_messages: list[Message] = [{"type": "http.request", "body": call.body}]
        disconnect = asyncio.ensure_future(receive())
        disconnect.add_done_callback(lambda _: call.disconnected.cancel())

        async def replay_receive() -> Message:
            return pending_messages.pop() if pending_messages else await asyncio.shield(disconnect)

        self._active_calls.add(call)
        try:
            yield replay_receive
        finally:
            self._active_calls.discard(call)
            disconnect.cancel()

    def _cancel_call(self, client_key: tuple[str, ...], notification: bytes) -> None:
        """Cancel the active call that `notification` names, if exactly one of the client's calls has that id.

        Protocol versions before 2026 send a cancellation as a separate request. Without a session, ids aren't unique.
        """
        match _parse_message(notification):
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as request_id}}:
                client_calls = (
                    call
                    for call in self._active_calls
                    if call.client_key == client_key and len(call.body) <= MAX_CANCELLABLE_MESSAGE_BYTES
                )
                matching_calls = [call for call in client_calls if _parse_message(call.body).get("id") == request_id]
                if len(matching_calls) == 1:
                    matching_calls[0].disconnected.cancel()


def _build_version_mismatch_response(request: Request, body: bytes) -> Response | None:
    """Return an error response if the protocol versions in the header and in `_meta` differ, and otherwise None.

    The SDK dispatches on the header, and ignores `_meta` if the header names a version before 2026.
    """
    header_version = request.headers.get("mcp-protocol-version")
    if header_version not in (None, *HANDSHAKE_PROTOCOL_VERSIONS) or b"/protocolVersion" not in body:
        return None
    match _parse_message(body):
        case {"id": request_id, "params": {"_meta": {"io.modelcontextprotocol/protocolVersion": body_version}}} if (
            body_version != header_version
        ):
            error = {"code": HEADER_MISMATCH, "message": "MCP-Protocol-Version is not the version in `_meta`."}
            return JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": error}, 400)
    return None


def _parse_message(body: bytes) -> dict[str, Any]:
    """Return `body` as a JSON object, or an empty dict if `body` is not a valid JSON object."""
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(body), dict):
            return message
    return {}


async def _read_body(request: Request, reservation: MemoryReservation) -> bytes:
    """Return the request body, once `reservation` holds the memory for parsing it.

    A large body is spooled to disk while it arrives, so that a slow sender holds no memory that other calls wait for.
    """
    try:
        async with anyio.SpooledTemporaryFile(MAX_EXEMPT_BYTES // MESSAGE_MEMORY_FACTOR) as spool:
            async for chunk in stream_limited_body(request, MAX_MESSAGE_BYTES, UPLOAD_HINT):
                await spool.write(chunk)
            await reservation.reserve_bytes(MESSAGE_MEMORY_FACTOR * await spool.tell())
            await spool.seek(0)
            body = await spool.read()
    except OSError as error:
        raise report_store_failure(error) from None
    # A parsed list or object takes about 20 times the memory of its JSON text.
    if body.count(b"[") + body.count(b"{") > MAX_JSON_CONTAINERS:
        raise PayloadTooLargeError(f"The request has over {MAX_JSON_CONTAINERS:,} lists and objects. {UPLOAD_HINT}")
    return body
