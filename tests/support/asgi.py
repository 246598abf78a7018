"""Runs services in this process, and connects synchronous HTTP clients to them without a socket."""

from contextlib import contextmanager

import httpx

from app.main import create_app


class InProcessTransport(httpx.BaseTransport):
    """Routes each request by its port to an ASGI app on the event loop of an `anyio` blocking portal."""

    def __init__(self, portal):
        self._portal = portal
        self._apps = {}

    @contextmanager
    def run_service(self, service):
        """Run `service` with its lifespan, and yield its URL."""
        app, port = create_app(service), service.settings.mcp_port
        with self._portal.wrap_async_context_manager(app.router.lifespan_context(app)):
            self._apps[port] = httpx.ASGITransport(app)
            yield f"http://127.0.0.1:{port}"

    def handle_request(self, request):
        """Return the app's complete response."""
        request.read()
        return self._portal.call(self._send_request, request)

    async def _send_request(self, request):
        response = await self._apps[request.url.port].handle_async_request(request)
        content = b"".join([chunk async for chunk in response.aiter_raw()])
        return httpx.Response(response.status_code, headers=response.headers, content=content)
