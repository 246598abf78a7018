"""Leased locks, which serialize calls that act on the same resource, also across replicas.

The TTL of a lock tells other calls the state of its holder:

- Up to LEASE_SECONDS: Odoo can't commit any write that the lock covers. Another call waits for the lock.
- Up to `commit_timeout` more: a write has timed out, its response was lost, or its process has stopped. Another call
  fails at once, since its caller must look in Odoo after that time.
- Above that: the holder is waiting for Odoo's response to a write. Another call waits for the lock.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Iterable, Set
from contextlib import suppress

from app.errors import RateLimitError, StoreUnavailableError
from app.settings import DEFAULT_COMMIT_TIMEOUT_SECONDS
from app.storage.base import HeldLock, Store
from app.storage.scope import Scope
from app.utils.concurrency import spawn_task

LEASE_SECONDS = 15  # The maximum time for which a killed process blocks other calls, unless it had a write in flight.
RENEWAL_SECONDS = 3
ACQUIRE_TIMEOUT_SECONDS = 30
POLL_SECONDS = 0.02


class LockSet:
    """The locks of one call, which are renewed in the background until `release_all`. `Scope` builds lock names.

    `commit_timeout` is the number of seconds for which Odoo may still commit a write that has had no response.
    """

    def __init__(self, store: Store, scope: Scope, commit_timeout: float = DEFAULT_COMMIT_TIMEOUT_SECONDS) -> None:
        self.commit_timeout = commit_timeout
        self._store = store
        self._scope = scope
        self._token = secrets.token_hex(16)
        self._held_names: set[str] = set()
        self._write_names: set[str] = set()  # The held locks that cover a write without a response.
        self._write_ttl_seconds = 0.0
        self._lease_deadline = 0.0
        self._renewal_task: asyncio.Task[None] | None = None
        self._ttl_mutex = asyncio.Lock()  # A renewal must neither overwrite a newer TTL nor miss a released lock.

    @property
    def held_names(self) -> Set[str]:
        """The names of the locks that this call has acquired and not yet released."""
        return self._held_names

    async def acquire(self, names: Iterable[str]) -> None:
        """Acquire all of the locks `names`.

        Raise RateLimitError after ACQUIRE_TIMEOUT_SECONDS, or at once if a lock covers a write of unknown outcome.
        """
        names = set(names)
        deadline = time.monotonic() + ACQUIRE_TIMEOUT_SECONDS
        while not await self.try_acquire(names):
            seconds_left = await self._store.get_max_lock_ttl(self._build_keys(names)) - LEASE_SECONDS
            if 0 < seconds_left <= self.commit_timeout:
                raise _build_unknown_write_error(math.ceil(seconds_left))
            if time.monotonic() > deadline:
                raise RateLimitError("Another call is still working on the same records. Try again.", retry_after=5)
            await asyncio.sleep(POLL_SECONDS)

    async def try_acquire(self, names: Iterable[str]) -> bool:
        """Acquire all of the locks `names` or none, and return whether the locks are now held.

        Raise StoreUnavailableError if the lease of the locks already held has expired.
        """
        self._require_valid_lease()
        new_names, now = set(names) - self._held_names, time.monotonic()
        if not new_names:
            return True
        if not await self._store.acquire_locks(self._build_keys(new_names), self._token, LEASE_SECONDS):
            return False
        if not self._held_names:
            self._lease_deadline = now + LEASE_SECONDS
        self._held_names |= new_names
        self._renewal_task = self._renewal_task or spawn_task(self._renew_periodically())
        return True

    def has_lock(self, name: str) -> bool:
        """Return whether this call has acquired and not yet released the lock `name`."""
        return name in self._held_names

    async def is_locked(self, name: str) -> bool:
        """Query the store, and return whether any call, including the current call, holds the lock `name`."""
        return await self._store.is_locked(self._scope.build_lock_key(name))

    def build_held_lock(self, name: str) -> HeldLock:
        """Return the key of the lock `name` with this call's token, for a fenced write."""
        return HeldLock(self._scope.build_lock_key(name), self._token)

    async def begin_write(self, names: Set[str]) -> None:
        """Extend the held locks `names` for a write that is sent next. Raise StoreUnavailableError if a lock is lost.

        Until `end_write`, these locks outlast this call and its process by `commit_timeout`. No other call can
        therefore repeat the write, even if this process stalls before it sends the request.
        """
        async with self._ttl_mutex:
            self._write_names |= names
            self._write_ttl_seconds = self.commit_timeout + 2 * LEASE_SECONDS
            if not await self._renew_locks(self._write_names, self._write_ttl_seconds):
                raise build_lost_lock_error()
        self._require_valid_lease()

    async def mark_write_unknown(self) -> None:
        """Make other calls fail at once on the locks of the current write, instead of waiting for them."""
        async with self._ttl_mutex:
            self._write_ttl_seconds = self.commit_timeout + LEASE_SECONDS
            with suppress(StoreUnavailableError):  # The locks then retain the longer TTL of `begin_write`.
                await self._renew_locks(self._write_names, self._write_ttl_seconds)

    async def end_write(self) -> None:
        """Restore the ordinary lease of the locks of the current write, which Odoo can't commit any more."""
        async with self._ttl_mutex:
            names, self._write_names = self._write_names, set()
            with suppress(StoreUnavailableError):  # The next renewal or release resets the TTL.
                await self._renew_locks(names, LEASE_SECONDS)

    async def release(self, names: Iterable[str]) -> None:
        """Release each lock in `names` that this call holds, unless the lock covers a write without a response."""
        async with self._ttl_mutex:
            released_names = (set(names) & self._held_names) - self._write_names
            self._held_names -= released_names
            if released_names:
                with suppress(StoreUnavailableError):  # The locks then expire after LEASE_SECONDS.
                    await self._store.release_locks(self._build_keys(released_names), self._token)

    async def release_all(self) -> None:
        """Stop the renewal, and release every lock. The locks of a write without a response are left to expire."""
        if self._renewal_task:
            self._renewal_task.cancel()
        await self.mark_write_unknown()
        await self.release(self._held_names)

    def _build_keys(self, names: Iterable[str]) -> list[str]:
        return [self._scope.build_lock_key(name) for name in names]

    def _require_valid_lease(self) -> None:
        if self._held_names and time.monotonic() > self._lease_deadline:
            raise build_lost_lock_error()

    async def _renew_locks(self, names: Set[str], ttl_seconds: float) -> bool:
        return not names or await self._store.renew_locks(self._build_keys(names), self._token, ttl_seconds)

    async def _renew_periodically(self) -> None:
        while True:
            await asyncio.sleep(RENEWAL_SECONDS)
            async with self._ttl_mutex:
                with suppress(StoreUnavailableError):
                    await self._renew_lease()

    async def _renew_lease(self) -> None:
        """Extend the lease. An expired lease is not renewed, since another call may have held the locks meanwhile."""
        await self._renew_locks(self._write_names, self._write_ttl_seconds)
        now = time.monotonic()
        if now < self._lease_deadline:
            is_renewed = await self._renew_locks(self._held_names - self._write_names, LEASE_SECONDS)
            self._lease_deadline = now + LEASE_SECONDS if is_renewed else 0


def build_lost_lock_error() -> StoreUnavailableError:
    """Return the error for a call whose locks expired while the call was running."""
    return StoreUnavailableError("This call's locks have expired, so another call may have changed the same records.")


def _build_unknown_write_error(seconds_left: int) -> RateLimitError:
    return RateLimitError(
        "An earlier write with the same records or arguments has had no response, and Odoo may still commit it. It "
        f"stays locked for about {seconds_left} seconds more, so this change was not sent. After that, look in Odoo, "
        "and send this change again only if the earlier one is missing.",
        retry_after=seconds_left,
    )
