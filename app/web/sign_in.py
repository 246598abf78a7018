"""The OAuth sign-in and consent page."""

from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from app.auth.oauth import SignInProvider, SignInRequest
from app.errors import ServiceError
from app.service import Service
from app.web.middleware import HTTP_STATUS_BY_ERROR_CODE
from app.web.oauth import build_oauth_routes
from app.web.pages import PAGE_HEADERS, authenticate_form, parse_form, render_page

SIGN_IN_TEMPLATE = "sign_in.html"
MAX_CLIENT_NAME_LENGTH = 80


def build_sign_in_routes(service: Service, provider: SignInProvider) -> list[Route]:
    """Return the OAuth routes and the route of the sign-in page."""

    async def handle_sign_in(request: Request) -> Response:
        request_id = request.query_params.get("request", "")
        sign_in_request = await provider.get_sign_in_request(request_id)
        if sign_in_request is None:
            return render_page(SIGN_IN_TEMPLATE, 400)
        variables = _build_page_variables(sign_in_request, is_read_only=service.settings.mcp_read_only)
        if request.method != "POST":
            return render_page(SIGN_IN_TEMPLATE, 200, **variables)
        form = await parse_form(request)
        try:
            grant = None if "deny" in form else await authenticate_form(service, request, form)
        except ServiceError as error:
            return render_page(
                SIGN_IN_TEMPLATE,
                HTTP_STATUS_BY_ERROR_CODE.get(error.code, 503),
                **variables,
                login=form.get("login", ""),
                problem=error.message,
            )
        redirect_url = await provider.complete_sign_in(request_id, grant)
        return RedirectResponse(redirect_url, 303, PAGE_HEADERS) if redirect_url else render_page(SIGN_IN_TEMPLATE, 400)

    return [*build_oauth_routes(service, provider), Route("/sign-in", handle_sign_in, methods=["GET", "POST"])]


def _build_page_variables(sign_in_request: SignInRequest, *, is_read_only: bool) -> dict[str, Any]:
    redirect_uri = urlsplit(str(sign_in_request.params.redirect_uri))
    host = redirect_uri.netloc.rpartition("@")[2]
    return {
        "client_name": (sign_in_request.client_name or "An unnamed app")[:MAX_CLIENT_NAME_LENGTH],
        "client_host": urlsplit(sign_in_request.client_id).hostname,
        "redirect_host": host if redirect_uri.scheme in ("http", "https") else f"{redirect_uri.scheme}://{host}",
        "is_read_only": is_read_only,
    }
