"""Shared code of the HTML pages: rendering, security headers, and authentication with an Odoo login."""

from typing import Any

from jinja2 import Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from app.audit import AuditTarget, audit_call
from app.auth import sign_in
from app.auth.oauth import Grant
from app.auth.tokens import get_service_credential
from app.caller import Credential
from app.errors import InvalidInputError
from app.service import Service
from app.web.middleware import get_client_address

TEMPLATES = Environment(loader=PackageLoader("app.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True)
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # With no-referrer, browsers submit the form with `Origin: null`.
}
MAX_FORM_FIELD_BYTES = 4096


def render_page(template_name: str, status: int = 200, **variables: Any) -> Response:
    """Render `template_name` with `variables`, as a response that has `PAGE_HEADERS`."""
    return HTMLResponse(TEMPLATES.get_template(template_name).render(variables), status, PAGE_HEADERS)


async def parse_form(request: Request) -> dict[str, str]:
    """Return the fields of the submitted form, with limits on their number and size."""
    form = await request.form(max_files=0, max_fields=5, max_part_size=MAX_FORM_FIELD_BYTES)
    return {name: str(value) for name, value in form.items()}


async def authenticate_form(service: Service, request: Request, form: dict[str, str]) -> Grant:
    """Verify the `login` and `secret` of `form` with Odoo, under the sign-in rate limits, and return the grant."""
    login, secret = form.get("login", "").strip(), form.get("secret", "")
    with audit_call("stranger", "sign_in", request.scope["request_id"]) as audit_record:
        if not login or not secret:
            raise InvalidInputError("Enter your login, and your password or API key.")
        service_credential = get_service_credential(service.settings)
        address = get_client_address(request.scope)
        grant = await sign_in.verify_credential(
            service.odoo, service.encrypted_store.backend, Credential(login, secret), address, service_credential
        )
        audit_record.target = AuditTarget("res.users", ids=[grant.uid])
        return grant
