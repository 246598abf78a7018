"""The three protocols for calling a model's method in Odoo, behind one interface."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import httpx
import orjson

from app import Json
from app.errors import InvalidInputError, RejectedError
from app.odoo.errors import (
    NotAuthenticatedError,
    RouteNotFoundError,
    SignatureMismatchError,
    translate_exception,
    translate_http_status,
    translate_report_exception,
)
from app.odoo.http_client import HttpClient, build_rpc_body, parse_json, parse_rpc_result
from app.odoo.signatures import get_parameter_names

LANGUAGE_PREFIX_PATTERN = re.compile(r"(/[a-z]{2,3}(?:[_@-]\w+)?)/report/")
ESCAPED_ERROR_PREFIXES = (b"{&#34;code&#34;", b"{&quot;code&quot;")


class RpcRequest(NamedTuple):
    """A call of one method of an Odoo model."""

    model: str
    method: str
    args: Sequence[Any]
    kwargs: Json


@dataclass
class WebSessionChannel:
    """A cookie session, opened with a password. This channel is the fastest, and is required for Odoo's web routes."""

    http_client: HttpClient
    uid: int = 0
    _cookie_header: dict[str, str] = field(default_factory=dict, repr=False)

    async def call_method(self, request: RpcRequest) -> Any:
        """Send `request`, and return the method's result."""
        try:
            return await self.call_route("/web/dataset/call_kw", request._asdict())
        except RouteNotFoundError:  # With several databases, Odoo serves no routes to an expired session.
            raise NotAuthenticatedError from None

    async def call_route(self, path: str, params: Json, **headers: str) -> Any:
        """Call the JSON-RPC route at `path` with the session cookie, and return its result."""
        response = await self.http_client.post(path, build_rpc_body(params), self._cookie_header | headers)
        result = parse_rpc_result(response)
        self._update_cookie(response)
        return result

    async def download_file(self, path: str) -> bytes:
        """Return the body of the report at `path`. Only a redirect that adds a language prefix is followed."""
        response = await self.http_client.get(path, self._cookie_header)
        if response.is_redirect:
            redirect_path = urlsplit(response.headers["location"]).path
            if prefix_match := LANGUAGE_PREFIX_PATTERN.match(redirect_path):
                response = await self.http_client.get(prefix_match[1] + path, self._cookie_header)
        _check_download_response(response)
        self._update_cookie(response)
        return response.content

    def _update_cookie(self, response: httpx.Response) -> None:
        """Store the session cookie from `response`. Odoo rotates the session id every few hours."""
        for header in response.headers.get_list("set-cookie"):
            if header.startswith("session_id="):
                self._cookie_header = {"Cookie": header.partition(";")[0]}


@dataclass
class JsonRpcChannel:
    """The `/jsonrpc` route, for an API key up to Odoo 18 and for a password that must not open a web session."""

    http_client: HttpClient
    database: str
    secret: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict)
    uid: int = 0
    has_password: bool = False

    async def call_method(self, request: RpcRequest) -> Any:
        """Send `request`, and return the method's result."""
        return await self.call_service("object", "execute_kw", self.database, self.uid, self.secret, *request)

    async def call_service(self, service: str, method: str, *args: Any) -> Any:
        """Call `method` of an RPC service, such as `common` or `object`, and return its result."""
        params = {"service": service, "method": method, "args": args}
        return await self.http_client.call_route("/jsonrpc", params, self.headers)


@dataclass
class Json2Channel:
    """The JSON-2 API, for an API key from Odoo 19 on. It accepts only named parameters."""

    json_rpc: JsonRpcChannel  # Holds the credential, and is the fallback for positional arguments.

    @property
    def uid(self) -> int:
        """The id of the authenticated user."""
        return self.json_rpc.uid

    async def call_method(self, request: RpcRequest) -> Any:
        """Send `request`, and return the method's result. Use `/jsonrpc` if `request.args` can't be bound to names."""
        try:
            return await self._call_with_named_arguments(request)
        except SignatureMismatchError:
            if not request.args:
                raise
        try:
            return await self.json_rpc.call_method(request)
        except RouteNotFoundError:
            raise InvalidInputError(
                f"This Odoo takes no positional arguments for {request.method}. Keep only the record ids in `args`, "
                "and give the rest by name in `kwargs`."
            ) from None

    async def _call_with_named_arguments(self, request: RpcRequest) -> Any:
        named_args = _bind_positional_arguments(request)
        response = await self.json_rpc.http_client.post(
            f"/json/2/{quote(request.model, safe='')}/{quote(request.method, safe='')}",
            named_args | request.kwargs,
            {"Authorization": f"bearer {self.json_rpc.secret}", **self.json_rpc.headers},
        )
        body = parse_json(response)
        if not response.is_success:
            is_odoo_exception = isinstance(body, dict) and "arguments" in body
            raise translate_exception(body) if is_odoo_exception else translate_http_status(response)
        is_single_create = request.method == "create" and isinstance(named_args.get("vals_list"), dict)
        return body[0] if is_single_create else body


Channel = WebSessionChannel | JsonRpcChannel | Json2Channel


def _check_download_response(response: httpx.Response) -> None:
    if response.is_redirect:
        raise NotAuthenticatedError
    if response.status_code > 500:
        raise translate_http_status(response)
    if response.content.startswith(ESCAPED_ERROR_PREFIXES):  # Odoo 14 sends this error with HTTP 200.
        raise translate_report_exception(orjson.loads(html.unescape(response.text))["data"])
    if not response.is_success:
        raise RejectedError(f"Odoo could not render this (HTTP {response.status_code}). Its log has the reason.")


def _bind_positional_arguments(request: RpcRequest) -> Json:
    """Return `request.args` by parameter name. If the signature is unknown, `args` may hold only record ids."""
    names = get_parameter_names(request.method) or ("ids",)
    named_args = dict(zip(names, request.args, strict=False))
    has_duplicates = named_args.keys() & request.kwargs.keys()
    if len(request.args) > len(names) or has_duplicates or not _is_id_list(named_args.get("ids", [])):
        raise SignatureMismatchError(f"The arguments of {request.method} can't be named.")
    return named_args


def _is_id_list(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)
