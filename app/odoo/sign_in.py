"""Detects the server's version and database, and opens the channel that supports a credential."""

import re
from contextlib import suppress
from dataclasses import dataclass

from app.caller import Credential
from app.errors import (
    AccessDeniedError,
    InvalidCredentialError,
    MisconfiguredError,
    NotFoundError,
    RejectedError,
    ResponseLostError,
)
from app.odoo.channels import Channel, Json2Channel, JsonRpcChannel, RpcRequest, WebSessionChannel
from app.odoo.errors import DatabaseNotFoundError, NotAuthenticatedError, RouteNotFoundError
from app.odoo.http_client import HttpClient, build_rpc_body, parse_rpc_result

API_KEY_PATTERN = re.compile("[0-9a-f]{40}")
MIN_SUPPORTED_VERSION = 14
MIN_VERSION_WITH_JSON2 = 19
MIN_VERSION_WITH_UNCOUNTED_FAILURES = 16
NONEXISTENT_UID = 2**31 - 1
INVALID_CREDENTIAL_MESSAGE = (
    "Odoo refused the login with this password or API key. With two-factor authentication, only a key works."
)
ADMIN_SESSION_MESSAGE = (
    "This needs a web session, and an administrator's would make Odoo overwrite its parameter web.base.url. "
    "Set the system parameter web.base.url.freeze to True and restart the service, or use an ordinary user."
)


@dataclass(frozen=True)
class ServerInfo:
    """The version and database of an Odoo server."""

    version: str
    major: int
    database: str
    is_direct: bool  # True if there is no reverse proxy, which might rewrite headers.

    @property
    def counts_failures(self) -> bool:
        """Whether an invalid secret on `/jsonrpc` counts towards the lockout of the client's IP address."""
        return self.major < MIN_VERSION_WITH_UNCOUNTED_FAILURES


async def fetch_server_info(http_client: HttpClient, database: str | None) -> ServerInfo:
    """Return the server's version. If `database` is None, the server must list exactly one database."""
    try:
        response = await http_client.post("/web/webclient/version_info", build_rpc_body({}), {})
        version_info = parse_rpc_result(response)
    except ResponseLostError as error:
        raise ResponseLostError(f"{error.message} If this persists, check ODOO_URL.") from None
    except NotFoundError, AccessDeniedError, RejectedError, NotAuthenticatedError:
        raise MisconfiguredError(
            "ODOO_URL is not the root of an Odoo. Set it to the URL before /web or /odoo."
        ) from None
    major = int(re.sub(r"\D", "", str(version_info["server_version_info"][0])))  # Odoo Online reports "saas~19".
    if major < MIN_SUPPORTED_VERSION:
        raise MisconfiguredError(f"This is Odoo {major}. Set ODOO_URL to an Odoo {MIN_SUPPORTED_VERSION} or later.")
    if database is None:
        names = await list_databases(http_client)
        if len(names) != 1:
            raise MisconfiguredError(f"Odoo lists {len(names) or 'no'} databases. Set ODOO_DB to the one to use.")
        database = names[0]
    is_direct = response.headers.get("server", "").startswith("Werkzeug")
    return ServerInfo(version_info["server_version"], major, database, is_direct)


async def list_databases(http_client: HttpClient) -> list[str]:
    """Return the names of the server's databases, or an empty list if listing is disabled."""
    try:
        return list(await http_client.call_route("/web/database/list", {}))
    except NotAuthenticatedError, AccessDeniedError, RouteNotFoundError, NotFoundError, RejectedError:
        return []


async def open_channel(http_client: HttpClient, server: ServerInfo, credential: Credential) -> Channel:
    """Sign in, and return the channel. Raise `InvalidCredentialError` if Odoo rejects `credential`."""
    may_be_key = credential.is_api_key or API_KEY_PATTERN.fullmatch(credential.secret)
    try:
        if not may_be_key:
            return await _open_password_channel(http_client, server, credential)
        if server.major < MIN_VERSION_WITH_JSON2:
            return await _open_json_rpc_channel(http_client, server, credential)
        try:
            return await _open_json2_channel(http_client, server, credential)
        except NotAuthenticatedError:
            if credential.is_api_key or not credential.login:
                raise
            # A password can match `API_KEY_PATTERN`.
            return await _open_password_channel(http_client, server, credential)
    except NotAuthenticatedError:
        raise InvalidCredentialError(INVALID_CREDENTIAL_MESSAGE) from None


async def _open_password_channel(
    http_client: HttpClient, server: ServerInfo, credential: Credential
) -> WebSessionChannel | JsonRpcChannel:
    """Return a web session, or a `/jsonrpc` channel if opening a session would change `web.base.url`."""
    try:
        json_rpc = await _open_json_rpc_channel(http_client, server, credential)
    except RouteNotFoundError:
        raise MisconfiguredError(
            "A password needs Odoo's route /jsonrpc. Allow it in the proxy, or use an API key."
        ) from None
    json_rpc.has_password = True
    headers = await _build_session_headers(json_rpc, server)
    if headers is None:
        return json_rpc
    session = WebSessionChannel(http_client)
    params = {"db": server.database, "login": credential.login, "password": credential.secret}
    try:
        session.uid = (await session.call_route("/web/session/authenticate", params, **headers)).get("uid")
    except DatabaseNotFoundError:  # Odoo's dbfilter may select databases by the Host header.
        if not headers:
            raise
    return session if session.uid else json_rpc


async def _build_session_headers(json_rpc: JsonRpcChannel, server: ServerInfo) -> dict[str, str] | None:
    """Return headers that open a web session without changing `web.base.url`, or None if no such headers exist.

    When an administrator opens a session, Odoo sets `web.base.url`, which customer emails use, to the request's URL.
    """
    domain = [["key", "in", ["web.base.url", "web.base.url.freeze"]]]
    try:
        rows = await json_rpc.call_method(
            RpcRequest("ir.config_parameter", "search_read", [domain, ["key", "value"]], {})
        )
    except AccessDeniedError:
        return {}
    parameters = {row["key"]: row["value"] for row in rows}
    base_url = parameters.get("web.base.url") or ""
    if parameters.get("web.base.url.freeze") or base_url == json_rpc.http_client.url:
        return {}
    is_direct_http = server.is_direct and json_rpc.http_client.url.startswith("http://")
    return _build_host_header(base_url) if is_direct_http else None


def _build_host_header(base_url: str) -> dict[str, str] | None:
    """Return the Host header from which Odoo derives exactly `base_url` over plain HTTP, or None if impossible."""
    host_match = re.fullmatch(r"http://([a-z0-9.-]+(:\d+)?)", base_url)
    return {"Host": host_match[1]} if host_match and not base_url.endswith(":80") else None


async def _open_json_rpc_channel(http_client: HttpClient, server: ServerInfo, credential: Credential) -> JsonRpcChannel:
    if not credential.login:
        raise MisconfiguredError("Set ODOO_USER to the login that the password or API key belongs to.")
    if server.counts_failures:
        await _check_login_cooldown(http_client, server)
    channel = JsonRpcChannel(http_client, server.database, credential.secret)
    channel.uid = await channel.call_service(
        "common", "authenticate", server.database, credential.login, credential.secret, {}
    )
    if not channel.uid:
        raise NotAuthenticatedError
    return channel


async def _check_login_cooldown(http_client: HttpClient, server: ServerInfo) -> None:
    """Raise `LoginCooldownError` during a lockout, when `authenticate` rejects valid and invalid secrets alike.

    A model call reports the lockout, and a call with a nonexistent uid doesn't count as a failed sign-in.
    """
    channel = JsonRpcChannel(http_client, server.database, "-", uid=NONEXISTENT_UID)
    with suppress(NotFoundError, NotAuthenticatedError, AccessDeniedError, RejectedError):
        await channel.call_method(RpcRequest("res.users", "exists", [[]], {}))


async def _open_json2_channel(http_client: HttpClient, server: ServerInfo, credential: Credential) -> Json2Channel:
    if not (credential.secret.isascii() and credential.secret.isprintable()):
        raise NotAuthenticatedError
    # `X-Odoo-Database` avoids a database listing on each request, but some hosting providers reject the header.
    for headers in ({"X-Odoo-Database": server.database}, {}):
        json_rpc = JsonRpcChannel(http_client, server.database, credential.secret, headers)
        channel = Json2Channel(json_rpc)
        try:
            json_rpc.uid = (await channel.call_method(RpcRequest("res.users", "context_get", [], {})))["uid"]
        except RouteNotFoundError:
            if await list_databases(http_client) not in ([], [server.database]):
                break  # Without the header, the request would go to a different database.
            continue
        [user] = await channel.call_method(RpcRequest("res.users", "read", [[json_rpc.uid], ["login"]], {}))
        if credential.login and credential.login.casefold() != user["login"].casefold():
            raise InvalidCredentialError("This API key belongs to another login.")
        return channel
    raise DatabaseNotFoundError
