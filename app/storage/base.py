"""The interface of a store. Every entry expires, and every operation is atomic across processes."""

import asyncio
import math
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple, Protocol

import structlog

from app.errors import StoreUnavailableError

PROBE_BYTES = 64 * 1024


class CounterState(NamedTuple):
    """A counter's value and remaining TTL."""

    total: int
    seconds_left: float


class HeldLock(NamedTuple):
    """A lock's store key, and the token of the lock's holder."""

    key: str
    token: str


class Store(Protocol):
    """Expiring values, counters, locks, lists and files."""

    temp_directory: Path  # The directory in which to write the `source` file of `put_file`.

    async def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if `key` is absent or has expired."""

    async def put(self, key: str, value: bytes, ttl_seconds: float) -> None:
        """Set `key` to `value`."""

    async def add(self, key: str, value: bytes, ttl_seconds: float) -> bool:
        """Set `key` to `value` only if `key` is absent, and return whether `key` was set."""

    async def pop(self, key: str) -> bytes | None:
        """Delete `key` and return its value. Only one of several concurrent callers receives the value."""

    async def put_fenced(self, key: str, value: bytes, ttl_seconds: float, lock: HeldLock) -> bool:
        """Set `key` to `value` only if `lock` is still held with its token, and return whether `key` was set."""

    async def get_fenced(self, key: str) -> bytes | None:
        """Return the value of `key`, after any concurrent `put_fenced` that passed the lock check has committed."""

    async def increment_counter(self, key: str, amount: int, ttl_seconds: float) -> CounterState:
        """Add `amount` to a counter, which expires `ttl_seconds` after its first increment."""

    async def acquire_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        """Acquire all locks in `keys` or none, and return True on success. Locks held with `token` are renewed."""

    async def renew_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        """Set the TTL of all locks in `keys` only if each is still held with `token`, and return whether it was set."""

    async def get_max_lock_ttl(self, keys: list[str]) -> float:
        """Return the longest remaining TTL in seconds among the locks `keys`, or 0 if none is held."""

    async def release_locks(self, keys: list[str], token: str) -> None:
        """Release each lock in `keys` that is still held with `token`."""

    async def is_locked(self, key: str) -> bool:
        """Return whether the lock `key` is held with any token."""

    async def append(self, key: str, value: bytes, ttl_seconds: float, max_length: int) -> None:
        """Append `value` to the list `key`, retain the newest `max_length` values, and reset the TTL."""

    async def get_newest(self, key: str, count: int) -> list[bytes]:
        """Return the last `count` values of the list `key`, newest first."""

    async def put_file(self, key: str, source: Path, ttl_seconds: float) -> None:
        """Store the file at `source` under `key`. The file may be moved."""

    async def delete_file(self, key: str, size: int) -> None:
        """Delete the file `key` of `size` bytes, even if the file was only partly stored."""

    def read_file(self, key: str, size: int) -> AsyncIterator[bytes]:
        """Yield the `size` bytes of the file `key` in chunks."""

    async def check_writable(self) -> None:
        """Raise StoreUnavailableError unless entries and files can be written now."""

    async def delete_expired(self) -> None:
        """Free the space of expired entries and files."""

    async def close(self) -> None:
        """Close the store's connections."""


def report_store_failure(error: Exception) -> StoreUnavailableError:
    """Log `error`, and return an exception whose message omits the cause, which may name a host or a path."""
    failure = StoreUnavailableError("The service's store has failed, and its log has the cause. Try again shortly.")
    failure.cause = f"{type(error).__name__}: {getattr(error, 'strerror', None) or error}"
    structlog.get_logger().error("store failed", cause=failure.cause)
    return failure


async def check_directory_writable(directory: Path) -> None:
    """Raise StoreUnavailableError unless a file of PROBE_BYTES can be written in `directory`."""

    def write_probe_file() -> None:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(os.urandom(PROBE_BYTES))  # Zeros would use no space on a compressing file system.

    try:
        await asyncio.to_thread(write_probe_file)
    except OSError as error:
        raise report_store_failure(error) from None


async def try_consume_quota(store: Store, key: str, amount: int, quota: int, window_seconds: float) -> int:
    """Consume `amount` of `quota` and return 0, or consume nothing and return the seconds until the quota resets."""
    total, seconds_left = await store.increment_counter(key, amount, window_seconds)
    if total <= quota:
        return 0
    await store.increment_counter(key, -amount, window_seconds)
    return max(1, math.ceil(seconds_left))
