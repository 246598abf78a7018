"""Authenticates callers whose bearer token is their Odoo login and API key. The key is held only in memory."""

from functools import partial

from app.audit import AuditTarget, audit_call
from app.auth import sign_in
from app.caller import Caller, Credential
from app.errors import InvalidCredentialError
from app.odoo import OdooInstance
from app.odoo.metadata import fetch_user_profile
from app.odoo.sign_in import API_KEY_PATTERN
from app.policy import PolicyFile
from app.storage import Store
from app.utils.cache import Cache
from app.utils.units import HOUR

MAX_CACHED_KEYS = 1000
INVALID_KEY_MESSAGE = (
    "Send Authorization: Bearer LOGIN:KEY, with an API key from Odoo. A password is not accepted here."
)


class OdooKeyAuthenticator:
    """Verifies `LOGIN:KEY` bearer tokens with Odoo, and caches the resulting callers."""

    def __init__(
        self, odoo: OdooInstance, store: Store, policies: PolicyFile, service_credential: Credential | None
    ) -> None:
        self._odoo = odoo
        self._verify_credential = partial(sign_in.verify_credential, odoo, store, service_credential=service_credential)
        self._policies = policies
        self._callers = Cache(MAX_CACHED_KEYS, HOUR)  # Odoo also verifies the key on every request.

    async def authenticate_token(self, token: str, address: str, request_id: str) -> Caller:
        """Return the caller for `token`, or raise `InvalidCredentialError`. `address` is the client's IP address."""
        login, _, key = token.rpartition(":")
        if not login or not API_KEY_PATTERN.fullmatch(key):
            raise InvalidCredentialError(INVALID_KEY_MESSAGE)
        credential = Credential(login, key, is_api_key=True)
        return await self._callers.get(credential, partial(self._verify_key, credential, address, request_id))

    def evict_caller(self, caller: Caller) -> None:
        """Remove `caller` from the cache, so that the caller's API key is verified again on the next request."""
        self._callers.invalidate(caller.credential)

    async def _verify_key(self, credential: Credential, address: str, request_id: str) -> Caller:
        with audit_call("stranger", "sign_in", request_id) as audit_record:
            grant = await self._verify_credential(credential, address)
            # Before Odoo 19, a password in API key format also authenticates, so require that the user has an API key.
            if not (await fetch_user_profile(self._odoo.create_connection(credential), ["api_key_ids"]))["api_key_ids"]:
                raise InvalidCredentialError(INVALID_KEY_MESSAGE)
            audit_record.target = AuditTarget("res.users", ids=[grant.uid])
        return Caller.from_odoo_user(grant.uid, credential, self._policies.get_policy_for_login(grant.login))
