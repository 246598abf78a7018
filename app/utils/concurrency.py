"""Helpers for asyncio tasks, and for processing items in batches."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from itertools import batched
from typing import Any

YIELD_INTERVAL_SECONDS = 0.01

_event_loop_state = threading.local()  # A thread has at most one event loop.


def spawn_task[T](coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Create a task whose exception asyncio doesn't log as unretrieved, even if the task is never awaited."""
    task = asyncio.create_task(coroutine)
    task.add_done_callback(has_failed)
    return task


def has_failed(task: asyncio.Task[Any]) -> bool:
    """Return whether `task` was cancelled or raised an exception."""
    return task.done() and (task.cancelled() or task.exception() is not None)


async def await_shielded[T](task: asyncio.Task[T]) -> T:
    """Return the result of `task`. Cancelling the caller doesn't cancel `task`."""
    if not task.done():
        await asyncio.wait([task])
    return task.result()


async def gather_limited[T](awaitables: Iterable[Awaitable[T]], concurrency: int = 8) -> list[T]:
    """Await up to `concurrency` of `awaitables` at a time, and return their results in order.

    After an exception no further awaitable is started. The first exception is raised when the running awaitables end.
    """
    pending = enumerate(awaitables)
    results: dict[int, T] = {}
    errors: list[Exception] = []

    async def run_worker() -> None:
        for index, awaitable in pending:
            try:
                results[index] = await awaitable
            except Exception as error:
                errors.append(error)
            if errors:
                return

    await asyncio.gather(*(run_worker() for _ in range(concurrency)))
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]


async def yield_to_event_loop() -> None:
    """Let other tasks run, at most once per `YIELD_INTERVAL_SECONDS`. Intended for long loops with little I/O."""
    if time.monotonic() - getattr(_event_loop_state, "last_yield_at", 0.0) > YIELD_INTERVAL_SECONDS:
        await asyncio.sleep(0)
        _event_loop_state.last_yield_at = time.monotonic()


def iter_chunks[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items. The last list may be shorter."""
    return map(list, batched(items, size, strict=False))


def iter_batches[T](items: Iterable[T], get_size: Callable[[T], int], max_size: int) -> Iterator[list[T]]:
    """Yield lists of items whose sizes sum to at most `max_size`. An item above `max_size` is yielded alone."""
    batch: list[T] = []
    batch_size = 0
    for item in items:
        item_size = get_size(item)
        if batch and batch_size + item_size > max_size:
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += item_size
    if batch:
        yield batch


def drain_list[T](items: list[T]) -> Iterator[T]:
    """Remove and yield each of `items` in order, so that each item can be garbage-collected after use."""
    items.reverse()
    while items:
        yield items.pop()
