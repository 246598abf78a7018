"""An Odoo instance and its per-user connections, with lazy sign-in and renewal of expired sessions."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import structlog
from cachetools import LRUCache

from app import Json
from app.caller import Credential
from app.errors import InvalidCredentialError, OdooUnavailableError, ResponseLostError
from app.odoo.channels import Channel
from app.odoo.http_client import HttpClient, Transport
from app.odoo.pool import RequestPool
from app.odoo.sign_in import ServerInfo, fetch_server_info, list_databases, open_channel
from app.settings import Settings
from app.utils.cache import Cache, Fetch
from app.utils.concurrency import yield_to_event_loop
from app.utils.units import HOUR, MINUTE

MAX_SESSIONS = 1000
MAX_METADATA_ENTRIES = 4000
MAX_REFERENCE_INDEXES = 50
REFERENCE_INDEX_MAX_AGE_SECONDS = 60  # An undo can't detect a use through a field that is newer than the index.
METADATA_STALE_AFTER_SECONDS = 2 * MINUTE
METADATA_MAX_AGE_SECONDS = HOUR
# The delay before a rejected credential is sent again, after each consecutive rejection. The last delay repeats.
BACKOFF_SECONDS = (MINUTE, 2 * MINUTE, 5 * MINUTE)
# The delays if `ServerInfo.counts_failures` is True. Only a successful sign-in resets Odoo's failure count, so retries
# must stop below the lockout threshold.
LOCKOUT_BACKOFF_SECONDS = (MINUTE, 15 * MINUTE, 4 * HOUR, math.inf)


class _Backoff(NamedTuple):
    error_message: str
    failure_count: int
    retry_at: float


class OdooInstance:
    """One Odoo database, with the HTTP client, request pool, sessions and metadata cache that all calls share.

    `transport` replaces the network, for example with an in-process fake in tests.
    """

    def __init__(self, settings: Settings, transport: Transport | None = None) -> None:
        self.pool = RequestPool(settings.odoo_pool_size)
        self.http_client = HttpClient(settings.odoo_url, self.pool, settings.odoo_timeout, transport)
        self.strategy_indexes: dict[Hashable, int] = {}  # See `rpc.run_first_supported_strategy`.
        # An index takes hundreds of requests to build, so it is not refreshed in the background like other metadata.
        self.reference_indexes = Cache(MAX_REFERENCE_INDEXES, REFERENCE_INDEX_MAX_AGE_SECONDS)
        self._database_name = settings.odoo_db
        self._metadata = Cache(
            MAX_METADATA_ENTRIES, METADATA_MAX_AGE_SECONDS, stale_after_seconds=METADATA_STALE_AFTER_SECONDS
        )
        self._channels = Cache(MAX_SESSIONS)
        self._backoffs: LRUCache[Credential, _Backoff] = LRUCache(MAX_SESSIONS)

    def create_connection(self, credential: Credential) -> Connection:
        """Return a connection for `credential`, without sending a request."""
        return Connection(self, credential)

    async def get_metadata[T](self, key: Hashable, fetch: Fetch[T], max_age_seconds: float | None = None) -> T:
        """Return the value of `key` in the metadata cache, calling `fetch` on a miss."""
        # Most loops over many records call this method, and would otherwise block the event loop.
        await yield_to_event_loop()
        return await self._metadata.get(key, fetch, max_age_seconds)

    async def get_server_info(self, *, fresh: bool = False) -> ServerInfo:
        """Return the server's version and database. `fresh` bypasses the cache."""
        return await self.get_metadata("server_info", self._fetch_server_info, 0 if fresh else None)

    async def get_database_name(self) -> str:
        """Return ODOO_DB, or else the name of the server's only database."""
        return self._database_name or (await self.get_server_info()).database

    async def get_database_identity(self) -> str:
        """Return a string that distinguishes this database from other databases that share the store."""
        return f"{self.http_client.url}\n{await self.get_database_name()}"

    async def list_databases(self) -> list[str]:
        """Return the names of the server's databases, or an empty list if listing is disabled."""
        return await list_databases(self.http_client)

    async def verify_credential(self, credential: Credential) -> Channel:
        """Sign in with `credential`, ignoring any cached channel or backoff, and return the new channel."""
        self._channels.invalidate(credential)
        self._backoffs.pop(credential, None)
        try:
            return await self.get_channel(credential)
        except InvalidCredentialError:
            self._channels.invalidate(credential)
            raise

    async def get_channel(self, credential: Credential, expired: Channel | None = None) -> Channel:
        """Return the cached channel for `credential`. Sign in on a cache miss, or if that channel is `expired`."""
        if expired is not None:
            self._channels.invalidate_value(credential, expired)
        return await self._channels.get(credential, partial(self._open_channel, credential))

    async def close(self) -> None:
        """Cancel the background refresh of metadata, and close the HTTP client."""
        self._metadata.close()
        await self.http_client.close()

    async def _fetch_server_info(self) -> ServerInfo:
        server = await fetch_server_info(self.http_client, self._database_name)
        self._database_name = server.database  # A discovered name must not change while the service runs.
        return server

    async def _open_channel(self, credential: Credential) -> Channel:
        backoff = self._backoffs.get(credential)
        if backoff and time.monotonic() < backoff.retry_at:
            raise InvalidCredentialError(backoff.error_message)
        try:
            server = await self.get_server_info()
            channel = await open_channel(self.http_client, server, credential)
        except ResponseLostError as error:
            # Only a sign-in response was lost. The request that waits for the channel has not been sent.
            raise OdooUnavailableError(error.message, **error.details) from None
        except InvalidCredentialError as error:
            delays = LOCKOUT_BACKOFF_SECONDS if server.counts_failures else BACKOFF_SECONDS
            self._start_backoff(credential, error, delays)
            raise
        self._backoffs.pop(credential, None)
        return channel

    def _start_backoff(self, credential: Credential, error: InvalidCredentialError, delays: tuple[float, ...]) -> None:
        previous = self._backoffs.get(credential)
        failure_count = previous.failure_count + 1 if previous else 1
        delay = delays[min(failure_count, len(delays)) - 1]
        self._backoffs[credential] = _Backoff(error.message, failure_count, time.monotonic() + delay)
        next_try = f"in {delay:g} s" if delay < math.inf else "after a restart"
        structlog.get_logger().warning("odoo refused a credential", times=failure_count, next_try=next_try)


@dataclass(frozen=True)
class Connection:
    """A credential and an Odoo context on one instance. Requests are sent by the functions in `rpc`."""

    instance: OdooInstance
    credential: Credential
    context: Json = field(default_factory=dict)
    is_bulk: bool = False
    group_ids: frozenset[int] = frozenset()  # In the cache key, so that a group change invalidates cached metadata.

    def with_context(self, context: Json | None = None, /, **overrides: Any) -> Self:
        """Return a copy whose Odoo context is updated with `context` and `overrides`."""
        return replace(self, context={**self.context, **(context or {}), **overrides})

    async def get_server_info(self) -> ServerInfo:
        """Return the server's version and database."""
        return await self.instance.get_server_info()

    async def get_uid(self) -> int:
        """Return the user's id, signing in if necessary."""
        return (await self.instance.get_channel(self.credential)).uid

    async def get_cached_metadata[T](self, key: Hashable, fetch: Fetch[T], *, fresh: bool = False) -> T:
        """Return metadata that is cached for this user and language, and may be stale. `fresh` bypasses the cache."""
        return await self.instance.get_metadata(self._build_cache_key(key), fetch, 0 if fresh else None)

    async def get_fresh_metadata[T](self, key: Hashable, fetch: Fetch[T]) -> T:
        """Return cached metadata that is at most `METADATA_STALE_AFTER_SECONDS` old."""
        return await self.instance.get_metadata(self._build_cache_key(key), fetch, METADATA_STALE_AFTER_SECONDS)

    def _build_cache_key(self, key: Hashable) -> Hashable:
        return self.credential, self.group_ids, self.context.get("lang"), key
