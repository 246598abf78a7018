"""Single-flight fetching, expiry and background refresh of the cache."""

import asyncio
from types import SimpleNamespace

import pytest

from app.errors import OdooUnavailableError
from app.utils import cache as cache_module
from app.utils.cache import Cache
from app.utils.units import HOUR, MINUTE

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def clock(monkeypatch):
    """The cache's clock, which advances only when a test adds to `seconds`."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(cache_module, "time", clock)
    return clock


@pytest.fixture
def refreshing_cache(monkeypatch):
    monkeypatch.setattr(cache_module, "REFRESH_DELAY_SECONDS", 0)
    return Cache(10, HOUR, stale_after_seconds=2 * MINUTE)


def build_fetch(*outcomes):
    """Return a fetch function that returns or raises the next of `outcomes` on each call."""
    remaining_outcomes = iter(outcomes)

    async def fetch_outcome():
        outcome = next(remaining_outcomes)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return fetch_outcome


async def wait_for_background_tasks(existing_tasks):
    while tasks := asyncio.all_tasks() - existing_tasks:
        await asyncio.wait(tasks)


async def test_concurrent_callers_share_one_fetch():
    cache, fetch = Cache(10), build_fetch("first", "second")
    assert await asyncio.gather(*(cache.get("key", fetch) for _ in range(3))) == ["first"] * 3


async def test_cancelling_one_caller_does_not_cancel_shared_fetch():
    cache, started, released = Cache(10), asyncio.Event(), asyncio.Event()

    async def fetch_value():
        started.set()
        await released.wait()
        return "value"

    cancelled_call, other_call = (asyncio.create_task(cache.get("key", fetch_value)) for _ in range(2))
    await started.wait()
    cancelled_call.cancel()
    await asyncio.wait([cancelled_call])
    released.set()
    assert await other_call == "value"


async def test_failure_is_not_cached():
    cache, fetch = Cache(10), build_fetch(OdooUnavailableError("Down."), "value")
    with pytest.raises(OdooUnavailableError):
        await cache.get("key", fetch)
    assert await cache.get("key", fetch) == "value"


async def test_entry_expires_after_max_age(clock):
    cache, fetch = Cache(10, MINUTE), build_fetch("first", "second")
    assert await cache.get("key", fetch) == "first"
    clock.seconds += MINUTE - 1
    assert await cache.get("key", fetch) == "first"
    clock.seconds += 2
    assert await cache.get("key", fetch) == "second"


async def test_least_recently_used_entry_is_evicted():
    cache, fetch = Cache(2), build_fetch(1, 2, 3, 4)
    assert [await cache.get(key, fetch) for key in "abacab"] == [1, 2, 1, 3, 1, 4]


async def test_invalidate_removes_entry():
    cache, fetch = Cache(10), build_fetch("first", "second")
    await cache.get("key", fetch)
    cache.invalidate("key")
    assert await cache.get("key", fetch) == "second"


async def test_invalidate_value_does_not_remove_replacement():
    cache, fetch = Cache(10), build_fetch("first", "second", "third")
    expired_value = await cache.get("key", fetch)
    for _ in range(2):
        cache.invalidate_value("key", expired_value)
        assert await cache.get("key", fetch) == "second"


async def test_stale_entry_is_returned_once_and_refreshed_in_background(refreshing_cache, clock):
    fetch = build_fetch("first", "second", "third", "fourth", OdooUnavailableError("Down."), "fifth")
    existing_tasks = asyncio.all_tasks()

    async def get_value_after(seconds, max_age_seconds=None):
        clock.seconds += seconds
        value = await refreshing_cache.get("key", fetch, max_age_seconds)
        await wait_for_background_tasks(existing_tasks)
        return value

    assert await get_value_after(0) == "first"
    assert await get_value_after(3 * MINUTE) == "first"
    assert await get_value_after(0) == "second"
    assert await get_value_after(2 * HOUR) == "third"
    assert await get_value_after(3 * MINUTE, max_age_seconds=2 * MINUTE) == "fourth"
    assert await get_value_after(3 * MINUTE) == "fourth"  # The background refresh fails.
    assert await get_value_after(0) == "fifth"


async def test_new_entry_is_not_derived_from_stale_entry(refreshing_cache, clock):
    fetch_fields = build_fetch("a", "b")
    await refreshing_cache.get("fields", fetch_fields)
    clock.seconds += 59 * MINUTE
    assert await refreshing_cache.get("form", lambda: refreshing_cache.get("fields", fetch_fields)) == "b"


async def test_cache_without_refresh_accepts_stale_entry_of_other_cache(refreshing_cache, clock):
    fetch_fields = build_fetch("a", "b")
    await refreshing_cache.get("fields", fetch_fields)
    clock.seconds += 59 * MINUTE
    assert await Cache(10, HOUR).get("form", lambda: refreshing_cache.get("fields", fetch_fields)) == "a"
    refreshing_cache.close()
