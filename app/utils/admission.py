"""Admission control: large calls reserve memory from a fixed capacity, and wait in first-in, first-out order."""

import asyncio
from collections import deque
from typing import NamedTuple

from app.errors import RateLimitError
from app.utils.units import MIB, MINUTE

MAX_EXEMPT_BYTES = 2 * MIB  # A request of up to this size is not counted, and never waits.
ADMISSION_TIMEOUT_SECONDS = 10 * MINUTE  # A slow call becomes a job, so its client is not blocked for this long.
RETRY_AFTER_SECONDS = 30


class _Waiter(NamedTuple):
    size: int
    admission: asyncio.Future[None]


class AdmissionQueue:
    """Allocates `capacity_bytes` to requests in order of arrival. Callers use the queue through a `MemoryReservation`.

    The queue can't deadlock: a waiting request holds no bytes, and no request exceeds the capacity.
    """

    def __init__(self, capacity_bytes: int, timeout_seconds: float = ADMISSION_TIMEOUT_SECONDS) -> None:
        self.capacity_bytes = capacity_bytes
        self.free_bytes = capacity_bytes
        self.timeout_seconds = timeout_seconds
        self._waiters: deque[_Waiter] = deque()

    async def acquire_bytes(self, size: int, held_bytes: int) -> None:
        """Release the caller's `held_bytes`, and wait until `size` bytes are allocated to the caller.

        A caller with nonzero `held_bytes` is queued first, since it was admitted earlier and still has data in memory.
        """
        waiter = _Waiter(size, asyncio.get_running_loop().create_future())
        if held_bytes:
            self._waiters.appendleft(waiter)
        else:
            self._waiters.append(waiter)
        self.release_bytes(held_bytes)
        try:
            await waiter.admission
        except asyncio.CancelledError:
            # The cancellation can arrive after the allocation. Either way, the next waiters may now fit.
            self.release_bytes(0 if waiter.admission.cancelled() else size)
            raise

    def release_bytes(self, size: int) -> None:
        """Free `size` bytes, and admit waiters from the front of the queue while `free_bytes` suffices."""
        self.free_bytes += size
        while self._waiters:
            waiter = self._waiters[0]
            if not waiter.admission.cancelled():
                if waiter.size > self.free_bytes:
                    return
                self.free_bytes -= waiter.size
                waiter.admission.set_result(None)
            self._waiters.popleft()


class MemoryReservation:
    """The bytes that one call holds in an `AdmissionQueue`. The call must end with `shrink_to(0)`."""

    def __init__(self, queue: AdmissionQueue) -> None:
        self._queue = queue
        self._held_bytes = 0
        self._growth_lock = asyncio.Lock()  # Concurrent tasks of one call share its reservation.

    async def reserve_bytes(self, size: int) -> None:
        """Grow to at least `size` bytes in total. A `size` above the capacity reserves the whole capacity.

        Raise `RateLimitError` if the queue's timeout expires first. The reservation is then empty.
        """
        if size <= max(MAX_EXEMPT_BYTES, self._held_bytes):
            return
        try:
            async with asyncio.timeout(self._queue.timeout_seconds), self._growth_lock:
                await self._grow_to(min(size, self._queue.capacity_bytes))
        except TimeoutError:
            raise RateLimitError(
                f"Other large calls are using the service's memory. Try again in {RETRY_AFTER_SECONDS} seconds.",
                retry_after=RETRY_AFTER_SECONDS,
            ) from None

    def shrink_to(self, size: int) -> None:
        """Release the bytes that are held in excess of `size`."""
        if size < self._held_bytes:
            self._queue.release_bytes(self._held_bytes - size)
            self._held_bytes = size

    async def _grow_to(self, size: int) -> None:
        if size > self._held_bytes:
            held_bytes, self._held_bytes = self._held_bytes, 0
            await self._queue.acquire_bytes(size, held_bytes)
            self._held_bytes = size
