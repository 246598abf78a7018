"""The connections of a replica, which queue each request as an `Operation` for the simulation to execute."""

import asyncio
import re
import socket
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

import httpx

from tests.support.fault_schedule.clock import CLOCK, SteppedEventLoop
from tests.support.fault_schedule.odoo import is_write_request

# The client request on whose behalf a task runs.
current_exchange = ContextVar("current_exchange", default=None)

END_MARKER = b"end-of-reply"
KEY_KIND_PATTERN = re.compile(rb"odoo-mcp:([\w-]+)")
DELETE_KEYS_SCRIPT = """
for _, key in ipairs(redis.call('KEYS', '*')) do
  if not string.find(key, ARGV[1], 1, true) then redis.call('DEL', key) end
end
"""
AGE_KEYS_SCRIPT = """
for _, key in ipairs(redis.call('KEYS', '*')) do
  local ttl = redis.call('PTTL', key)
  if ttl >= 0 then redis.call('PEXPIRE', key, ttl - ARGV[1]) end
end
"""


@dataclass
class Operation:
    """A request that a replica has issued, and that has not yet reached its server."""

    kind: str  # "read" or "write" for Odoo, or "store".
    label: str
    execute: Callable  # Runs the request on the server, and returns the reply.
    deliver: Callable  # Passes a reply to the replica.
    reset: Callable  # Reports a connection reset to the replica.


class RedisConnection:
    """A blocking connection to the Redis on the loopback `port`, which exchanges unparsed bytes."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))

    def send_bytes(self, payload):
        """Send the commands in `payload`, and return their replies."""
        self._socket.sendall(payload + _encode_command("ECHO", END_MARKER.decode()))
        reply, suffix = b"", b"$%d\r\n%s\r\n" % (len(END_MARKER), END_MARKER)
        while not reply.endswith(suffix):
            chunk = self._socket.recv(1 << 16)
            assert chunk, "Redis closed the connection."
            reply += chunk
        return reply.removesuffix(suffix)

    def send_command(self, *words):
        """Send one command, and return its reply."""
        return self.send_bytes(_encode_command(*words))

    def close(self):
        self._socket.close()


class RedisServer:
    """The real Redis on the loopback `port`, whose keys expire in virtual time."""

    def __init__(self, port):
        self.port = port
        self._connection = RedisConnection(port)
        self._aged_at = CLOCK.now

    def age_keys(self):
        """Shorten each TTL by the virtual time that has elapsed since the previous call."""
        if elapsed_seconds := CLOCK.now - self._aged_at:
            self._connection.send_command("EVAL", AGE_KEYS_SCRIPT, 0, elapsed_seconds * 1000)
            self._aged_at = CLOCK.now

    def count_locks(self):
        """Return the number of locks that are held."""
        self.age_keys()
        return self._connection.send_command("KEYS", "odoo-mcp:turn:*").count(b"odoo-mcp:")

    def delete_call_data(self):
        """Delete every key except the registry of instances, which the replicas have cached."""
        self._connection.send_command("EVAL", DELETE_KEYS_SCRIPT, 0, "odoo-mcp:instance:")


class RedisTransport(asyncio.Transport):
    """A replica's TCP connection to Redis. Each write is one `Operation`."""

    def __init__(self, loop, protocol):
        super().__init__()
        self._loop, self._protocol = loop, protocol
        self._connection = RedisConnection(loop.redis.port)
        self._is_closing = False

    def write(self, data):
        payload = bytes(data)
        words = [payload.split(b"\r\n")[2], *dict.fromkeys(KEY_KIND_PATTERN.findall(payload))]

        def execute_commands():
            self._loop.redis.age_keys()
            return self._connection.send_bytes(payload)

        self._loop.operations.append(
            Operation("store", b" ".join(words).decode(), execute_commands, self._receive_reply, self._reset_connection)
        )

    def is_closing(self):
        return self._is_closing

    def close(self, error=None):
        if not self._is_closing:
            self._is_closing = True
            self._loop.call_soon(self._protocol.connection_lost, error)

    abort = close

    def _receive_reply(self, reply):
        if not self._is_closing:
            self._protocol.data_received(reply)

    def _reset_connection(self):
        self.close(ConnectionResetError())


class ReplicaEventLoop(SteppedEventLoop):
    """The event loop of one replica, on which every TCP connection leads to `redis`."""

    def __init__(self, redis):
        super().__init__()
        self.redis = redis
        self.operations = []

    async def create_connection(self, protocol_factory, *_address, **_options):
        protocol = protocol_factory()
        transport = RedisTransport(self, protocol)
        protocol.connection_made(transport)
        return transport, protocol


class OdooTransport(httpx.AsyncBaseTransport):
    """A replica's HTTP transport. `handle_request(request, exchange)` returns Odoo's response."""

    def __init__(self, handle_request):
        self._handle_request = handle_request

    async def handle_async_request(self, request):
        loop, exchange = asyncio.get_running_loop(), current_exchange.get()
        response = loop.create_future()
        loop.operations.append(
            Operation(
                "write" if is_write_request(request) else "read",
                request.url.path.removeprefix("/json/2/"),
                lambda: self._handle_request(request, exchange),
                lambda reply: response.done() or response.set_result(reply),
                lambda: response.done() or response.set_exception(httpx.ReadError("Connection reset by peer")),
            )
        )
        return await response


def _encode_command(*words):
    parts = [str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
