"""A total covers a sliding hour, and concurrent reservations see each other."""

import asyncio
from types import SimpleNamespace

import pytest

from app.storage.hourly_totals import BUCKET_SECONDS, HourlyTotals
from app.storage.local import LocalStore
from app.utils.units import HOUR, MINUTE


@pytest.fixture
def clock():
    return SimpleNamespace(seconds=1000 * HOUR + 59 * MINUTE)


@pytest.fixture
def totals(tmp_path, clock):
    store = LocalStore(tmp_path)
    yield HourlyTotals(store, "hourly:caller", lambda: clock.seconds)
    asyncio.run(store.close())


def test_each_amount_expires_an_hour_after_its_reservation(totals, clock):
    asyncio.run(totals.reserve_amount("emails", 60))
    clock.seconds += 30 * MINUTE
    asyncio.run(totals.reserve_amount("emails", 7))

    clock.seconds += 30 * MINUTE
    assert asyncio.run(totals.get_total("emails")) == 67
    clock.seconds += BUCKET_SECONDS
    assert asyncio.run(totals.get_total("emails")) == 7
    assert asyncio.run(totals.get_total("deletions")) == 0


def test_release_applies_to_the_interval_of_the_reservation(totals, clock):
    reservation = asyncio.run(totals.reserve_amount("emails", 60))
    clock.seconds += 10 * MINUTE
    asyncio.run(totals.release_reservation(reservation))

    clock.seconds += HOUR - MINUTE
    assert asyncio.run(totals.get_total("emails")) == 0


def test_reservation_includes_a_replica_whose_clock_is_ahead(totals, clock):
    asyncio.run(totals.reserve_amount("emails", 60))
    clock.seconds -= BUCKET_SECONDS

    assert asyncio.run(totals.reserve_amount("emails", 1)).previous_total == 60


def test_concurrent_reservations_are_ordered(totals):
    async def reserve_concurrently():
        return await asyncio.gather(*(totals.reserve_amount("emails", 10) for _ in range(5)))

    reservations = asyncio.run(reserve_concurrently())

    assert sorted(reservation.previous_total for reservation in reservations) == [0, 10, 20, 30, 40]
