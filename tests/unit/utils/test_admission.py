"""Ordering, growth, cancellation and timeout in the admission queue."""

import asyncio
import random

import pytest

from app.errors import RateLimitError
from app.utils.admission import AdmissionQueue, MemoryReservation
from app.utils.units import MIB

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def queue():
    return AdmissionQueue(100 * MIB)


async def run_ready_tasks():
    for _ in range(10):
        await asyncio.sleep(0)


async def start_reserve_task(reservation, size):
    """Start `reservation.reserve_bytes(size)` as a task, and return the task once it has finished or is queued."""
    task = asyncio.create_task(reservation.reserve_bytes(size))
    await run_ready_tasks()
    return task


async def test_request_above_capacity_waits_for_whole_capacity(queue):
    first, second, oversized = (MemoryReservation(queue) for _ in range(3))
    await first.reserve_bytes(60 * MIB)
    await second.reserve_bytes(40 * MIB)
    oversized_task = await start_reserve_task(oversized, 500 * MIB)
    await first.reserve_bytes(50 * MIB)
    first.shrink_to(0)
    await run_ready_tasks()
    assert not oversized_task.done()
    second.shrink_to(0)
    await oversized_task
    assert queue.free_bytes == 0


async def test_requests_are_admitted_in_order_of_arrival(queue):
    holder, earlier, later = (MemoryReservation(queue) for _ in range(3))
    await holder.reserve_bytes(60 * MIB)
    earlier_task = await start_reserve_task(earlier, 70 * MIB)
    later_task = await start_reserve_task(later, 40 * MIB)
    assert not earlier_task.done() and not later_task.done()
    holder.shrink_to(30 * MIB)
    await earlier_task
    assert not later_task.done()
    earlier.shrink_to(0)
    await later_task
    assert queue.free_bytes == 30 * MIB


async def test_small_request_bypasses_full_queue(queue):
    await MemoryReservation(queue).reserve_bytes(100 * MIB)
    waiter = MemoryReservation(queue)
    waiting_task = await start_reserve_task(waiter, 10 * MIB)
    await MemoryReservation(queue).reserve_bytes(2 * MIB)
    await waiter.reserve_bytes(2 * MIB)
    assert not waiting_task.done() and queue.free_bytes == 0
    waiting_task.cancel()


async def test_growing_reservation_precedes_waiting_request(queue):
    holder = MemoryReservation(queue)
    await holder.reserve_bytes(60 * MIB)
    waiting_task = await start_reserve_task(MemoryReservation(queue), 50 * MIB)
    await holder.reserve_bytes(90 * MIB)
    assert not waiting_task.done() and queue.free_bytes == 10 * MIB
    holder.shrink_to(0)
    await waiting_task


async def test_two_growing_reservations_do_not_deadlock(queue):
    reservations = [MemoryReservation(queue), MemoryReservation(queue)]
    for reservation in reservations:
        await reservation.reserve_bytes(50 * MIB)

    async def grow_and_release(reservation):
        await reservation.reserve_bytes(80 * MIB)
        await run_ready_tasks()
        assert queue.free_bytes == 20 * MIB
        reservation.shrink_to(0)

    await asyncio.gather(*map(grow_and_release, reservations))
    assert queue.free_bytes == 100 * MIB


async def test_concurrent_requests_of_one_reservation_hold_their_maximum(queue):
    holder, reservation = MemoryReservation(queue), MemoryReservation(queue)
    await holder.reserve_bytes(100 * MIB)
    tasks = [await start_reserve_task(reservation, size * MIB) for size in (30, 70, 50)]
    holder.shrink_to(0)
    await asyncio.gather(*tasks)
    assert queue.free_bytes == 30 * MIB


async def test_cancelled_request_unblocks_next_request(queue):
    await MemoryReservation(queue).reserve_bytes(60 * MIB)
    cancelled_task = await start_reserve_task(MemoryReservation(queue), 70 * MIB)
    next_task = await start_reserve_task(MemoryReservation(queue), 30 * MIB)
    cancelled_task.cancel()
    await next_task
    assert queue.free_bytes == 10 * MIB


@pytest.mark.parametrize("is_admitted_first", [True, False])
async def test_cancellation_concurrent_with_admission_leaks_no_bytes(queue, is_admitted_first):
    holder = MemoryReservation(queue)
    await holder.reserve_bytes(100 * MIB)
    task = await start_reserve_task(MemoryReservation(queue), 70 * MIB)
    if is_admitted_first:
        holder.shrink_to(0)
    task.cancel()
    holder.shrink_to(0)
    await asyncio.wait([task])
    assert task.cancelled() and queue.free_bytes == 100 * MIB


async def test_timeout_raises_rate_limit_error_and_empties_reservation():
    queue = AdmissionQueue(100 * MIB, timeout_seconds=0)
    holder, reservation = MemoryReservation(queue), MemoryReservation(queue)
    await holder.reserve_bytes(60 * MIB)
    await reservation.reserve_bytes(30 * MIB)
    with pytest.raises(RateLimitError) as error_info:
        await reservation.reserve_bytes(50 * MIB)
    assert error_info.value.details == {"retry_after": 30}
    assert queue.free_bytes == 40 * MIB
    reservation.shrink_to(0)
    holder.shrink_to(0)
    assert queue.free_bytes == 100 * MIB


async def test_random_workload_finishes_within_capacity(queue):
    rng = random.Random(1)

    async def run_call():
        reservation = MemoryReservation(queue)
        for _ in range(5):
            await reservation.reserve_bytes(rng.randint(1, 120) * MIB)
            assert 0 <= queue.free_bytes <= 100 * MIB
            await asyncio.sleep(0)
            reservation.shrink_to(rng.randint(0, 60) * MIB)
        reservation.shrink_to(0)

    await asyncio.gather(*(run_call() for _ in range(50)))
    assert queue.free_bytes == 100 * MIB
