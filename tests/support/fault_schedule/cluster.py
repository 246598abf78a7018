"""Replicas of the service, and the scheduler that runs them and their I/O operations in virtual time."""

import asyncio
import io
import json
import math
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass

import httpx

from app.main import RESPONSE_FLUSH_SECONDS, create_app
from app.service import Service
from app.settings import Settings
from app.utils.logs import configure_logs
from tests.support.fault_schedule.clock import CLOCK
from tests.support.fault_schedule.network import OdooTransport, ReplicaEventLoop, current_exchange
from tests.support.fault_schedule.odoo import RecordingOdoo

ODOO_URL = "http://odoo.invalid"
COMMIT_TIMEOUT_SECONDS = 90
SETTINGS = {
    "odoo_db": "test",
    "odoo_timeout": 10,
    "odoo_commit_timeout": COMMIT_TIMEOUT_SECONDS,
    "mcp_wait_seconds": 20,
    "mcp_secret_key": "k" * 32,
    "mcp_rate_limit": "off",
}


@dataclass(eq=False)
class Exchange:
    """A client's HTTP request, with its response once that has arrived."""

    response: httpx.Response | None = None
    commit_count: int = 0  # The number of Odoo's commits at the time of the response.


class LogSink(io.TextIOBase):
    """A text stream that parses the JSON log lines of all replicas."""

    def __init__(self):
        self.lines = []

    def write(self, text):
        self.lines += [json.loads(line) for line in text.splitlines()]


class Replica:
    """One service with its own event loop. The loop is not stepped unless `state` is "running"."""

    def __init__(self, name, cluster, **settings):
        self.name = name
        self.state = "running"  # Or "stalled" or "killed".
        self.is_listening = True
        self.loop = ReplicaEventLoop(cluster.redis)
        settings = Settings(_env_file=None, **SETTINGS, **settings)
        self.url = f"http://127.0.0.1:{settings.mcp_port}"
        transport = OdooTransport(lambda request, exchange: cluster.odoo.handle_request(request, exchange))
        self._service = Service(settings, odoo_transport=transport)
        self.app = create_app(self._service)
        self._stop_event = asyncio.Event()
        self._lifespan_task = self.loop.create_task(self._run_lifespan())

    @property
    def is_reachable(self):
        """Whether a load balancer would send new requests to this replica."""
        return self.is_listening and self.state == "running"

    def stop(self):
        """Shut down gracefully."""
        self.is_listening = False
        self._stop_event.set()

    async def _run_lifespan(self):
        async with self.app.router.lifespan_context(self.app):
            await self._stop_event.wait()
            await self._service.drain_calls()  # As `HttpServer.shutdown` does before the lifespan ends.
            await asyncio.sleep(RESPONSE_FLUSH_SECONDS)


class Cluster:
    """The replicas, Odoo, Redis and the log. Each operation is passed to `dispatch_operation`."""

    def __init__(self, redis, data_directory):
        self.redis, self.odoo, self.log = redis, RecordingOdoo(), LogSink()
        self.show_trace = False
        self.dispatch_operation = self.complete_operation
        self.write_latency_seconds = 0
        self._events = []
        with redirect_stderr(self.log):
            configure_logs("info")
        shared_settings = {
            "odoo_api_key": self.odoo.fake.admin.api_key,
            "mcp_redis_url": f"redis://127.0.0.1:{redis.port}/0",
            "mcp_data_dir": data_directory,
        }
        odoo_urls = {"first": ODOO_URL, "second": ODOO_URL, "aliased": "http://odoo.internal.invalid:8069"}
        self.replicas = {
            name: Replica(name, self, odoo_url=odoo_url, mcp_port=port, **shared_settings)
            for port, (name, odoo_url) in enumerate(odoo_urls.items(), 8001)
        }
        self.run_for(0)

    def reset_data(self):
        """Empty Odoo, Redis and the log. The replicas retain their caches and connections."""
        assert not self._events, "An operation of the previous run is still in transit."
        self.odoo, self.write_latency_seconds = RecordingOdoo(), 0
        self.redis.delete_call_data()
        self.log.lines.clear()

    def write_trace(self, text):
        """Print `text` with the virtual time, if `show_trace` is set."""
        if self.show_trace:
            print(f"{CLOCK.now:4} s  {text}", file=sys.stderr)

    def start_exchange(self, replica, path, description, **content):
        """POST `content` to `path` on `replica`, and return the `Exchange` without waiting for the response."""
        exchange, request = Exchange(), httpx.Request("POST", replica.url + path, **content)

        async def send_request():
            current_exchange.set(exchange)
            response = await httpx.ASGITransport(replica.app).handle_async_request(request)
            await response.aread()
            exchange.response, exchange.commit_count = response, len(self.odoo.commits)
            self.write_trace(f"client <- {replica.name}: {response.status_code} {response.text[:2000]!r}")

        self.write_trace(f"client -> {replica.name}: {description}")
        replica.loop.create_task(send_request())
        return exchange

    def complete_operation(self, replica, operation):
        """Execute `operation` and deliver its reply, after `write_latency_seconds` for a write to Odoo."""

        def execute_operation():
            replica.loop.call_soon(operation.deliver, operation.execute())

        if operation.kind == "write" and self.write_latency_seconds:
            self.call_later(self.write_latency_seconds, execute_operation)
        else:
            execute_operation()

    def call_later(self, delay_seconds, callback):
        """Call `callback` after `delay_seconds` of virtual time."""
        self._events.append((CLOCK.now + delay_seconds, callback))

    def run_for(self, seconds):
        """Run for `seconds` of virtual time."""
        self.run_until(lambda: False, seconds)

    def run_until(self, condition, timeout_seconds):
        """Run until `condition()` is true or `timeout_seconds` have elapsed. Timers fire on whole seconds."""
        deadline = CLOCK.now + timeout_seconds
        while True:
            self._run_until_idle()
            if condition() or CLOCK.now >= deadline:
                return
            times = [replica.loop.next_timer_at for replica in self._get_running_replicas()]
            CLOCK.now = max(CLOCK.now + 1, math.ceil(min(deadline, *times, *(time for time, _ in self._events))))

    def _get_running_replicas(self):
        return [replica for replica in self.replicas.values() if replica.state == "running"]

    def _run_until_idle(self):
        for event in [event for event in self._events if event[0] <= CLOCK.now]:
            self._events.remove(event)
            event[1]()
        while any([self._step_replica(replica) for replica in self._get_running_replicas()]):  # noqa: C419
            pass

    def _step_replica(self, replica):
        """Run `replica` until it is idle, and dispatch its oldest operation. Return False if it had none."""
        logged_count = len(self.log.lines)
        replica.loop.run_forever()
        for line in self.log.lines[logged_count:]:
            self.write_trace(f"{replica.name} logs {line}")
        if not replica.loop.operations:
            return False
        operation = replica.loop.operations.pop(0)
        self.write_trace(f"{replica.name}: {operation.kind} {operation.label}")
        self.dispatch_operation(replica, operation)
        return True
