"""Virtual time, and an event loop that runs only until it is idle."""

import asyncio
import math
import selectors
import time


class VirtualClock:
    """A clock that advances only when `now` is assigned."""

    def __init__(self):
        self.now = 0

    def install(self):
        """Replace `time.monotonic` and `time.time`. Call this before importing code that stores references to them."""
        start_time = time.time()
        time.monotonic = lambda: float(self.now)
        time.time = lambda: start_time + self.now


CLOCK = VirtualClock()


class _IdleSelector(selectors.SelectSelector):
    """Calls `on_idle` with the timeout instead of blocking."""

    def __init__(self, on_idle):
        super().__init__()
        self._on_idle = on_idle

    def select(self, timeout=None):
        if timeout != 0:
            self._on_idle(math.inf if timeout is None else timeout)
        return []


class SteppedEventLoop(asyncio.SelectorEventLoop):
    """An event loop without sockets or threads, whose `run_forever` returns as soon as no callback is ready."""

    def __init__(self):
        super().__init__(_IdleSelector(self._stop_until_next_timer))
        self.next_timer_at = math.inf

    def run_in_executor(self, _executor, function, *arguments):
        """Run `function` synchronously, so that the order of events is reproducible."""
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def _stop_until_next_timer(self, timeout):
        self.next_timer_at = self.time() + timeout
        self.stop()
