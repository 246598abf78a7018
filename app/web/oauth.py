"""The MCP SDK's OAuth endpoints, extended with client ID metadata documents, the `iss` parameter and rate limits."""

from collections.abc import Iterator

from fastmcp.server.auth.redirect_validation import build_client_redirect
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler
from mcp.server.auth.routes import build_metadata, cors_middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.auth import rate_limits
from app.auth.oauth import SignInProvider
from app.service import Service
from app.settings import RateLimit
from app.utils.units import MINUTE
from app.web.middleware import get_client_address

ANONYMOUS_RATE_LIMIT = RateLimit(120, MINUTE)
MAX_FORM_BYTES = 64 * 1024
RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"


def build_oauth_routes(service: Service, provider: SignInProvider) -> list[Route]:
    """Return the routes of the OAuth endpoints and their metadata documents."""

    async def handle_authorization(request: Request) -> Response:
        if service.settings.mcp_client_documents:
            params = request.query_params if request.method == "GET" else await request.form()
            await provider.fetch_client_document(str(params.get("client_id", "")))
        response = await AuthorizationHandler(provider).handle(request)
        redirect_url = response.headers.get("location")
        # A redirect to any URL but the sign-in page is an error response, which must include `iss` (RFC 9207).
        if redirect_url and not redirect_url.startswith(f"{service.settings.base_url}/sign-in?"):
            response.headers["location"] = build_client_redirect(redirect_url, {}, iss=str(provider.issuer_url))
        return response

    routes = {route.path: route for path in ("/sse", "/mcp") for route in provider.get_routes(path)}
    routes["/authorize"] = Route(
        "/authorize", handle_authorization, methods=["GET", "POST"], max_body_size=MAX_FORM_BYTES
    )
    for path in ("/register", "/authorize"):  # These endpoints write to the store without authentication.
        routes[path].app = _RateLimitMiddleware(routes[path].app, service)
    metadata_routes = [Route(path, app) for path, app in _iter_metadata_endpoints(service, provider, routes)]
    return [*metadata_routes, *routes.values()]


def _iter_metadata_endpoints(
    service: Service, provider: SignInProvider, routes: dict[str, Route]
) -> Iterator[tuple[str, ASGIApp]]:
    """Yield each metadata path with its app. Clients put the base path either before or after the well-known path."""
    assert provider.issuer_url and provider.client_registration_options and provider.revocation_options
    metadata = build_metadata(
        provider.issuer_url, None, provider.client_registration_options, provider.revocation_options
    )
    metadata.scopes_supported = ["offline_access"]
    metadata.authorization_response_iss_parameter_supported = True
    metadata.client_id_metadata_document_supported = service.settings.mcp_client_documents
    base_path = service.settings.base_path
    for path in (SERVER_METADATA_PATH, SERVER_METADATA_PATH + base_path):
        yield path, cors_middleware(MetadataHandler(metadata).handle, ["GET", "OPTIONS"])
    for path, resource in {"": "/mcp", "/mcp": "/mcp", "/sse": "/sse"}.items():
        yield RESOURCE_METADATA_PATH + path, routes[RESOURCE_METADATA_PATH + base_path + resource].app


class _RateLimitMiddleware:
    """Applies `ANONYMOUS_RATE_LIMIT` to each client IP address."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._store = service.encrypted_store.backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        subject = f"stranger:{get_client_address(scope)}"
        await rate_limits.consume_quota(self._store, ANONYMOUS_RATE_LIMIT, subject, "requests")
        await self._app(scope, receive, send)
