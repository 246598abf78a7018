"""The identity that a call runs as: an Odoo credential and a policy."""

import asyncio
from dataclasses import dataclass, field
from typing import Self

from app.policy import Policy


@dataclass(frozen=True)
class Credential:
    """An Odoo login with its password or API key."""

    login: str | None
    secret: str = field(repr=False)
    is_api_key: bool = False  # If False, `secret` may be either a password or an API key.


@dataclass(frozen=True)
class Caller:
    """An authenticated principal, with its Odoo credential and its policy."""

    name: str  # A stable, unique name that scopes files, wizards, idempotency keys and the rate limit.
    credential: Credential
    policy: Policy
    grant: str | None = field(default=None, repr=False)  # The id of the OAuth grant, if the user signed in.
    is_end_user: bool = False  # Whether `credential` is the user's own, rather than the service's.

    @classmethod
    def from_odoo_user(cls, uid: int, credential: Credential, policy: Policy, grant: str | None = None) -> Self:
        """Build the caller for an end user who authenticated as the Odoo user `uid`."""
        return cls(f"user:{uid}", credential, policy, grant, is_end_user=True)

    @property
    def uses_bearer_api_key(self) -> bool:
        """Whether each request carries the user's API key. The key is never stored for use outside a request."""
        return self.is_end_user and not self.grant


@dataclass(frozen=True)
class RequestInfo:
    """The caller and base URL of one request. The ASGI scope holds this object under `request_info`."""

    caller: Caller
    base_url: str | None  # None on the stdio transport.
    request_id: str
    # Cancelled when the client disconnects or cancels the request.
    disconnected: asyncio.Future[None] = field(default_factory=asyncio.Future)
