"""Builds the Starlette app, and serves MCP over HTTP or stdio."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import override

import uvicorn
from sse_starlette.sse import AppStatus
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Route
from starlette.types import Lifespan

from app.errors import InvalidSettingError, ServiceError, StoreUnavailableError
from app.mcp import create_server
from app.service import Service
from app.storage.redis_client import RedisClusterError
from app.web.approvals import build_approval_routes
from app.web.files import build_file_routes
from app.web.middleware import AuthenticationMiddleware, RequestValidationMiddleware, build_error_response
from app.web.probes import build_probe_routes
from app.web.sign_in import build_sign_in_routes
from app.web.transport import MAX_MESSAGE_BYTES, StreamableHttpEndpoint

RESPONSE_FLUSH_SECONDS = 0.5


def create_app(service: Service) -> Starlette:
    """Return the ASGI app with the MCP transports and all HTTP routes."""
    mcp = create_server(service)
    json_app, streaming_app = (
        mcp.http_app("/mcp", stateless_http=True, json_response=as_json, max_request_body_size=MAX_MESSAGE_BYTES)
        for as_json in (True, False)
    )
    sse_app = AuthenticationMiddleware(mcp.http_app("/sse", transport="sse"), service)

    @asynccontextmanager
    async def run_lifespan(app: Starlette) -> AsyncIterator[None]:
        async with service.run_lifespan(), json_app.lifespan(app), streaming_app.lifespan(app):
            yield

    routes = [
        Route("/mcp", AuthenticationMiddleware(StreamableHttpEndpoint(json_app, streaming_app), service)),
        Route("/sse", sse_app),
        Route("/messages/", sse_app),
        *build_probe_routes(service),
        *build_file_routes(service),
        *build_approval_routes(service),
        *(build_sign_in_routes(service, service.oauth) if service.oauth else ()),
    ]
    return _build_starlette_app(service, routes, run_lifespan)


def _build_starlette_app(
    service: Service, routes: list[Route], lifespan: Lifespan[Starlette] | None = None
) -> Starlette:
    app = Starlette(
        routes=routes,
        middleware=[Middleware(RequestValidationMiddleware, service)],
        exception_handlers={ServiceError: build_error_response},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False  # Behind a TLS proxy, the redirect would use the scheme http.
    return app


class HttpServer(uvicorn.Server):
    """The Uvicorn server for `create_app`, with a graceful shutdown that waits for active calls."""

    def __init__(self, service: Service) -> None:
        settings = service.settings
        config = uvicorn.Config(
            create_app(service),
            host=settings.mcp_host,
            port=settings.mcp_port,
            log_config=None,
            access_log=False,  # A download's path contains its secret token.
            server_header=False,
            ws="none",
            timeout_keep_alive=75,  # Exceeds a proxy's idle timeout, so the proxy reuses no closed connection.
            timeout_graceful_shutdown=int(settings.odoo_timeout) + 5,
        )
        super().__init__(config)
        self._service = service
        AppStatus.enable_automatic_graceful_drain = False
        AppStatus.should_exit = False

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start listening, or raise `InvalidSettingError` if the store can never work."""
        store = self._service.encrypted_store.backend
        try:
            await store.check_writable()
        except RedisClusterError as error:
            await store.close()
            raise InvalidSettingError(f"MCP_REDIS_URL: {error.cause}") from None
        except StoreUnavailableError:
            pass  # The cause is logged, and the store may recover.
        await super().startup(sockets)

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop listening, wait for the active calls to respond, and then close the event streams."""
        close_task = asyncio.create_task(self._close_event_streams())
        await super().shutdown(sockets)
        close_task.cancel()

    async def _close_event_streams(self) -> None:
        await self._service.drain_calls()
        await asyncio.sleep(RESPONSE_FLUSH_SECONDS)
        AppStatus.should_exit = True


class ApprovalPageServer(uvicorn.Server):
    """Serves only the approval page, on an ephemeral loopback port, while MCP runs over stdio."""

    def __init__(self, service: Service) -> None:
        app = _build_starlette_app(service, build_approval_routes(service))
        super().__init__(uvicorn.Config(app, log_config=None, access_log=False, server_header=False, ws="none"))
        self.socket = socket.create_server(("127.0.0.1", 0))
        service.pages_url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"

    @contextmanager
    @override
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers, so that a signal terminates the whole process."""
        yield


async def serve_stdio(service: Service) -> None:
    """Serve MCP on standard input and output, and the approval page on loopback, until the input closes."""
    async with service.run_lifespan():
        mcp, page_server = create_server(service), ApprovalPageServer(service)
        page_server_task = asyncio.create_task(page_server.serve([page_server.socket]))
        try:
            await mcp.run_stdio_async(show_banner=False)
        finally:
            page_server.should_exit = True
            await page_server_task
