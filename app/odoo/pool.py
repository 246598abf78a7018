"""Limits the number of concurrent requests to Odoo, and the number of requests that wait for a slot."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.errors import RateLimitError
from app.utils import metrics

MAX_WAITERS_PER_SLOT = 32
WAIT_TIMEOUT_SECONDS = 30


class RequestPool:
    """Allows `size` concurrent requests. Further requests wait in first-in, first-out order."""

    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)
        self._max_waiters = size * MAX_WAITERS_PER_SLOT
        self._waiter_count = 0
        # Exports and imports acquire this semaphore before a slot, which limits them to half of the slots.
        self.bulk_semaphore = asyncio.Semaphore(max(1, size // 2))

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Hold a slot for one request. Raise `RateLimitError` if the queue is full or the wait times out."""
        if self._slots.locked():
            await self._wait_for_slot()
        else:
            await self._slots.acquire()
        try:
            with metrics.POOL_ACTIVE_REQUESTS.track_inprogress(), metrics.ODOO_REQUEST_SECONDS.time():
                yield
        finally:
            self._slots.release()

    async def _wait_for_slot(self) -> None:
        if self._waiter_count >= self._max_waiters:
            raise _record_rejection()
        self._waiter_count += 1
        try:
            with metrics.POOL_WAITING_REQUESTS.track_inprogress():
                async with asyncio.timeout(WAIT_TIMEOUT_SECONDS):
                    await self._slots.acquire()
        except TimeoutError:
            raise _record_rejection() from None
        finally:
            self._waiter_count -= 1


def _record_rejection() -> RateLimitError:
    """Count a rejected request in the metrics, and return the error to raise."""
    metrics.POOL_REJECTIONS.inc()
    return RateLimitError("Too many calls are waiting for Odoo. Try again in 2 seconds.", retry_after=2)
