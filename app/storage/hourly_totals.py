"""Totals over a sliding hour. The counters are in the store, so that they survive restarts and replicas share them."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from app.storage.base import Store
from app.utils.units import HOUR

BUCKET_SECONDS = 300
BUCKETS_PER_HOUR = HOUR // BUCKET_SECONDS


class Reservation(NamedTuple):
    """An `amount` that was added to the counter of the time interval `bucket` in the total `name`."""

    name: str
    bucket: int
    amount: int
    previous_total: int  # The total without `amount`, including the reservations of concurrent calls.


@dataclass(frozen=True)
class HourlyTotals:
    """The named totals of one caller. An amount stays in its total for an hour, plus at most `BUCKET_SECONDS`."""

    store: Store
    key_prefix: str
    get_time: Callable[[], float] = time.time

    async def get_total(self, name: str) -> int:
        """Return the sum of the amounts that were reserved in the total `name` during the last hour."""
        return (await self.reserve_amount(name, 0)).previous_total

    async def reserve_amount(self, name: str, amount: int) -> Reservation:
        """Add `amount` to the total `name`. Of two concurrent reservations, at least one includes the other."""
        bucket = int(self.get_time() // BUCKET_SECONDS)
        bucket_total = await self._increment_bucket(name, bucket, amount)
        # The next bucket is included, because a concurrent call or a replica with clock skew may already use it.
        other_buckets = (*range(bucket - BUCKETS_PER_HOUR, bucket), bucket + 1)
        other_totals = await asyncio.gather(*(self._increment_bucket(name, other, 0) for other in other_buckets))
        return Reservation(name, bucket, amount, bucket_total - amount + sum(other_totals))

    async def release_reservation(self, reservation: Reservation) -> None:
        """Subtract the amount of `reservation` from its total."""
        await self._increment_bucket(reservation.name, reservation.bucket, -reservation.amount)

    async def _increment_bucket(self, name: str, bucket: int, amount: int) -> int:
        counter = await self.store.increment_counter(f"{self.key_prefix}:{name}:{bucket}", amount, 2 * HOUR)
        return counter.total
