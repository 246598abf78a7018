"""The OAuth 2.1 provider. A grant stores a user's Odoo credential, encrypted, and tokens only reference the grant."""

import secrets
import time
from contextlib import suppress
from typing import override

import structlog
from fastmcp.server.auth import AccessToken, OAuthProvider
from fastmcp.server.auth.cimd import CIMDFetcher, CIMDFetchError, CIMDValidationError
from mcp.server.auth.provider import (
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    RefreshToken,
    RegistrationError,
    TokenError,
    construct_redirect_uri,
)
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import BaseModel

from app.auth.oauth_clients import OAuthClient, is_safe_redirect_uri
from app.caller import Caller, Credential
from app.errors import InvalidInputError, WrongEncryptionKeyError
from app.policy import PolicyFile
from app.storage import EncryptedStore, Repository, Scope
from app.utils.units import DAY, HOUR, MINUTE

ACCESS_TOKEN_TTL_SECONDS = HOUR
GRANT_TTL_SECONDS = 30 * DAY  # Each token refresh resets this TTL.
CLIENT_TTL_SECONDS = 365 * DAY  # Reset on token issuance. A client without tokens has a TTL of one day.
RESOURCE_PATHS = ("", "/mcp", "/sse")
REFRESH_GRACE_SECONDS = MINUTE  # Several processes of one client may refresh with the same token.
MAX_CLIENT_METADATA_LENGTH = 10_000


class SignInRequest(BaseModel):
    """An authorization request that is waiting for the user to sign in."""

    client_id: str
    client_name: str | None
    params: AuthorizationParams


class Grant(BaseModel):
    """A user's verified Odoo credential. A grant is immutable, and each token issuance resets the grant's TTL."""

    uid: int
    login: str
    secret: str


class GrantAuthorizationCode(AuthorizationCode):
    """An authorization code, with the id of its grant."""

    grant: str


class IssuedToken(BaseModel):
    """The stored record of an access token or a refresh token."""

    grant: str
    client_id: str
    scopes: list[str]


class TimestampEntry(BaseModel):
    """A stored marker, such as the time at which a token was first used."""

    at: float = 0


class SignInProvider(OAuthProvider):
    """An OAuth authorization server whose users sign in with their Odoo credential."""

    def __init__(self, base_url: str, encrypted_store: EncryptedStore, policies: PolicyFile, scope: Scope) -> None:
        super().__init__(
            base_url=base_url,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        self._base_url = base_url
        self._policies = policies
        self._document_fetcher = CIMDFetcher()  # Rejects private addresses and redirects, and limits size and time.
        self._scope = scope
        self._pending_clients = Repository(encrypted_store, "client", OAuthClient, DAY)
        self._clients = Repository(encrypted_store, "client", OAuthClient, CLIENT_TTL_SECONDS)
        self._sign_in_requests = Repository(encrypted_store, "sign-in", SignInRequest, 15 * MINUTE)
        self._authorization_codes = Repository(encrypted_store, "code", GrantAuthorizationCode, 5 * MINUTE)
        self._pending_grants = Repository(encrypted_store, "grant", Grant, 5 * MINUTE)
        self._grants = Repository(encrypted_store, "grant", Grant, GRANT_TTL_SECONDS)
        self._revoked_grants = Repository(encrypted_store, "ended", TimestampEntry, GRANT_TTL_SECONDS)
        self._access_tokens = Repository(encrypted_store, "access", IssuedToken, ACCESS_TOKEN_TTL_SECONDS)
        self._refresh_tokens = Repository(encrypted_store, "refresh", IssuedToken, GRANT_TTL_SECONDS)
        self._consumed_tokens = Repository(encrypted_store, "spent", TimestampEntry, GRANT_TTL_SECONDS)

    async def find_caller_by_token(self, token: str) -> Caller | None:
        """Return the caller for the access token `token`, or None if the token is invalid."""
        token_record = await _read_entry(self._access_tokens, self._build_token_name(token))
        return await self.find_caller_by_grant(token_record.grant) if token_record else None

    async def find_caller_by_grant(self, grant_id: str) -> Caller | None:
        """Return the caller for `grant_id`, or None if the grant has expired or is revoked."""
        grant = await self._get_active_grant(grant_id)
        if grant is None:
            return None
        credential = Credential(grant.login, grant.secret)
        return Caller.from_odoo_user(grant.uid, credential, self._policies.get_policy_for_login(grant.login), grant_id)

    async def revoke_grant(self, grant_id: str) -> None:
        """Revoke `grant_id`, which invalidates all of its tokens."""
        # The tombstone prevents a concurrent refresh from restoring the grant.
        await self._revoked_grants.put(grant_id, TimestampEntry())
        with suppress(WrongEncryptionKeyError):
            await self._grants.pop(grant_id)

    async def get_sign_in_request(self, request_id: str) -> SignInRequest | None:
        """Return the pending request `request_id`, or None if it has expired or is complete."""
        return await _read_entry(self._sign_in_requests, request_id)

    async def complete_sign_in(self, request_id: str, grant: Grant | None) -> str | None:
        """Consume the request `request_id`, and return the client's redirect URL, or None if the request has expired.

        The URL has an authorization code for `grant`, or the error `access_denied` if `grant` is None.
        """
        request = await self._sign_in_requests.pop(request_id)
        if request is None:
            return None
        params, redirect_params = request.params, {"error": "access_denied"}
        if grant:
            code = GrantAuthorizationCode(
                **params.model_dump(exclude={"state", "scopes"}),
                code=_generate_token(),
                grant=_generate_token(),
                scopes=params.scopes or [],
                client_id=request.client_id,
                expires_at=time.time() + self._authorization_codes.ttl_seconds,
            )
            await self._pending_grants.put(code.grant, grant)
            await self._authorization_codes.put(code.code, code)
            redirect_params = {"code": code.code}
        return construct_redirect_uri(
            str(params.redirect_uri), **redirect_params, state=params.state, iss=str(self.issuer_url)
        )

    async def fetch_client_document(self, client_id: str) -> None:
        """Fetch and store the client's metadata document, if `client_id` is a URL.

        This runs at each sign-in. A token refresh uses the stored copy, so a refresh works while the host is down.
        """
        if not self._document_fetcher.is_cimd_client_id(client_id):
            return
        try:
            client = OAuthClient.from_metadata_document(client_id, await self._document_fetcher.fetch(client_id))
        except (CIMDFetchError, CIMDValidationError, ValueError) as error:
            structlog.get_logger().warning("client document refused", client=client_id[:255], cause=str(error)[:255])
            raise InvalidInputError(
                "The client document is invalid or unreachable. See the service's log for the cause."
            ) from None
        repository = self._clients if await self.get_client(client_id) else self._pending_clients
        await repository.put(client_id, client)

    @override
    async def get_client(self, client_id: str) -> OAuthClient | None:
        """Return the stored client `client_id`, or None."""
        return await _read_entry(self._clients, client_id)

    @override
    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        """Store a dynamically registered client, or raise `RegistrationError` if its metadata is unsafe or too long."""
        if not all(is_safe_redirect_uri(str(uri)) for uri in client_info.redirect_uris or ()):
            raise RegistrationError("invalid_redirect_uri", "Use https, a loopback address or the app's own scheme.")
        if len(client_info.model_dump_json()) > MAX_CLIENT_METADATA_LENGTH:
            raise RegistrationError("invalid_client_metadata", "The metadata is too long.")
        await self._pending_clients.put(client_info.client_id, OAuthClient(**client_info.model_dump()))

    @override
    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        """Store the authorization request, and return the URL of its sign-in page."""
        resource = (params.resource or self._base_url).partition("?")[0].rstrip("/")
        if resource not in (self._base_url + path for path in RESOURCE_PATHS):
            raise AuthorizeError("invalid_target", f"This server issues tokens only for {self._base_url}/mcp.")
        request_id = _generate_token()
        request = SignInRequest(client_id=str(client.client_id), client_name=client.client_name, params=params)
        await self._sign_in_requests.put(request_id, request)
        return f"{self._base_url}/sign-in?request={request_id}"

    @override
    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> GrantAuthorizationCode | None:
        """Return the stored record of `authorization_code`, or None."""
        return await _read_entry(self._authorization_codes, authorization_code)

    @override
    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        """Issue tokens for `authorization_code`. Reusing a code revokes its grant."""
        assert isinstance(authorization_code, GrantAuthorizationCode)
        token_record = IssuedToken(
            grant=authorization_code.grant, client_id=str(client.client_id), scopes=authorization_code.scopes
        )
        await self._consume_token(authorization_code.code, token_record.grant, grace_seconds=0)
        return await self._issue_tokens(client, token_record)

    @override
    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        """Return the stored record of `refresh_token`, or None."""
        token_record = await _read_entry(self._refresh_tokens, self._build_token_name(refresh_token))
        if token_record is None:
            return None
        return RefreshToken(
            token=refresh_token,
            client_id=token_record.client_id,
            scopes=token_record.scopes,
            subject=token_record.grant,
        )

    @override
    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        """Issue new tokens for `refresh_token`. Token reuse after `REFRESH_GRACE_SECONDS` revokes the grant."""
        token_record = IssuedToken(grant=str(refresh_token.subject), client_id=refresh_token.client_id, scopes=scopes)
        await self._consume_token(refresh_token.token, token_record.grant, REFRESH_GRACE_SECONDS)
        return await self._issue_tokens(client, token_record)

    @override
    async def load_access_token(self, token: str) -> AccessToken | None:
        """Return the stored record of the access token `token`, or None."""
        token_record = await _read_entry(self._access_tokens, self._build_token_name(token))
        if token_record is None:
            return None
        return AccessToken(
            token=token, client_id=token_record.client_id, scopes=token_record.scopes, subject=token_record.grant
        )

    @override
    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        """Revoke the grant that `token` belongs to."""
        await self.revoke_grant(str(token.subject))

    def _build_token_name(self, token: str) -> str:
        """Return the entry name of `token`, scoped by base URL and Odoo instance, since services may share a store."""
        return self._scope.build_oauth_token_name(self._base_url, token)

    async def _consume_token(self, token: str, grant_id: str, grace_seconds: float) -> None:
        """Mark `token` as used. Reuse after `grace_seconds` indicates a stolen token, and revokes the grant."""
        if not await self._consumed_tokens.add(token, TimestampEntry(at=time.time())):
            first_use = await self._consumed_tokens.get(token) or TimestampEntry()
            if abs(time.time() - first_use.at) >= grace_seconds:
                await self.revoke_grant(grant_id)

    async def _issue_tokens(self, client: OAuthClientInformationFull, token_record: IssuedToken) -> OAuthToken:
        assert isinstance(client, OAuthClient)
        grant = await self._get_active_grant(token_record.grant)
        if grant is None:
            raise TokenError("invalid_grant", "The sign-in has ended. Sign in again.")
        access_token, refresh_token = _generate_token(), _generate_token()
        await self._grants.put(token_record.grant, grant)
        await self._clients.put(token_record.client_id, client)
        await self._access_tokens.put(self._build_token_name(access_token), token_record)
        await self._refresh_tokens.put(self._build_token_name(refresh_token), token_record)
        scope = " ".join(token_record.scopes) or None
        return OAuthToken(
            access_token=access_token, refresh_token=refresh_token, expires_in=ACCESS_TOKEN_TTL_SECONDS, scope=scope
        )

    async def _get_active_grant(self, grant_id: str) -> Grant | None:
        grant = await _read_entry(self._grants, grant_id)
        return grant if grant and await _read_entry(self._revoked_grants, grant_id) is None else None


async def _read_entry[Entry: BaseModel](repository: Repository[Entry], name: str) -> Entry | None:
    """Return the entry `name`, or None if it is missing.

    An entry that was encrypted with another key is treated as missing, so that the user signs in again.
    """
    try:
        return await repository.get(name)
    except WrongEncryptionKeyError:
        return None


def _generate_token() -> str:
    return secrets.token_urlsafe(32)
