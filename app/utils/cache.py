"""An in-memory LRU cache of asynchronous results, with single-flight fetches and optional background refresh."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Hashable
from contextvars import Context, ContextVar, copy_context
from typing import Any, NamedTuple

from cachetools import LRUCache

from app.utils.concurrency import await_shielded, has_failed, spawn_task

type Fetch[T] = Callable[[], Coroutine[Any, Any, T]]

REFRESH_DELAY_SECONDS = 1  # Keeps the refresh from competing with the call that read the stale entries.

# True inside a fetch whose result may be served stale. Such a fetch must not read stale entries, since the age of those
# entries would add to the age of the result.
_requires_fresh_entries = ContextVar("requires_fresh_entries", default=False)


class _CacheEntry(NamedTuple):
    task: asyncio.Task[Any]
    started_at: float

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self.started_at

    def is_usable(self, max_age_seconds: float) -> bool:
        if not self.task.done():
            return True
        return self.age_seconds <= max_age_seconds and not has_failed(self.task)


class Cache:
    """Caches up to `max_size` results. Concurrent callers share one fetch, and a failure is not cached.

    An entry expires after `max_age_seconds`. If `stale_after_seconds` is set, an unexpired entry that is older
    is returned immediately and refreshed in the background (stale-while-revalidate).
    """

    def __init__(
        self, max_size: int, max_age_seconds: float = math.inf, *, stale_after_seconds: float = math.inf
    ) -> None:
        self._entries: LRUCache[Hashable, _CacheEntry] = LRUCache(max_size)
        self._max_age_seconds = max_age_seconds
        self._stale_after_seconds = stale_after_seconds
        self._pending_refreshes: dict[Hashable, Fetch[Any]] = {}
        self._refresh_task: asyncio.Task[None] | None = None

    async def get[T](self, key: Hashable, fetch: Fetch[T], max_age_seconds: float | None = None) -> T:
        """Return the value of `key`, calling `fetch` on a miss. `max_age_seconds` overrides the cache's default."""
        if max_age_seconds is None:
            max_age_seconds = self._max_age_seconds
        entry = self._entries.get(key)
        is_stale = entry is not None and entry.age_seconds > self._stale_after_seconds
        if is_stale and _requires_fresh_entries.get():
            return await self._refresh_entry(key, fetch)
        if entry is None or not entry.is_usable(max_age_seconds):
            entry = self._entries[key] = self._start_fetch(fetch, max_age_seconds)
        elif is_stale:
            self._schedule_refresh(key, fetch)
        value: T = await await_shielded(entry.task)
        return value

    def invalidate(self, key: Hashable) -> None:
        """Remove the entry for `key`, if present."""
        self._entries.pop(key, None)

    def invalidate_value(self, key: Hashable, value: object) -> None:
        """Remove the entry for `key` only if the cached result is `value`, so that concurrent callers refetch once."""
        entry = self._entries.get(key)
        if entry and entry.task.done() and not has_failed(entry.task) and entry.task.result() is value:
            self.invalidate(key)

    def close(self) -> None:
        """Cancel the background refresh."""
        if self._refresh_task:
            self._refresh_task.cancel()

    def _start_fetch(self, fetch: Fetch[Any], max_age_seconds: float) -> _CacheEntry:
        context = copy_context()
        if self._stale_after_seconds < math.inf:
            context.run(_requires_fresh_entries.set, max_age_seconds > self._stale_after_seconds)
        return _CacheEntry(context.run(spawn_task, fetch()), time.monotonic())

    def _schedule_refresh(self, key: Hashable, fetch: Fetch[Any]) -> None:
        self._pending_refreshes[key] = fetch
        if self._refresh_task is None or self._refresh_task.done():
            # The empty context keeps the caller's log fields, such as its request id, out of the refresh.
            self._refresh_task = Context().run(spawn_task, self._refresh_pending_entries())

    async def _refresh_pending_entries(self) -> None:
        _requires_fresh_entries.set(True)
        await asyncio.sleep(REFRESH_DELAY_SECONDS)
        while self._pending_refreshes:
            key, fetch = self._pending_refreshes.popitem()
            await asyncio.wait([spawn_task(self.get(key, fetch))])

    async def _refresh_entry[T](self, key: Hashable, fetch: Fetch[T]) -> T:
        """Replace the entry once `fetch` has finished. Until then, other callers get the stale value.

        A failed `fetch` also replaces the entry, so that the next caller fetches again and receives the error.
        """
        entry = self._start_fetch(fetch, self._max_age_seconds)
        await asyncio.wait([entry.task])
        self._entries[key] = entry
        value: T = entry.task.result()
        return value
