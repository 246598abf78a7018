"""Sends commands to Redis, and reconnects after a failover."""

import asyncio
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from app.errors import InvalidSettingError, StoreUnavailableError
from app.storage.base import report_store_failure
from app.utils.concurrency import spawn_task

TIMEOUT_SECONDS = 5
POOL_DRAIN_SECONDS = 3 * TIMEOUT_SECONDS  # A command may wait for the pool, for a connection and for its reply.
# A server that has become a replica rejects a command with these errors before the command has any effect.
DEMOTION_ERRORS = (exceptions.ReadOnlyError, exceptions.MasterDownError)
CLUSTER_ERRORS = (exceptions.ClusterCrossSlotError, exceptions.AskError, exceptions.ClusterDownError)

type CommandPart = str | bytes | int


class RedisClusterError(StoreUnavailableError):
    """The server is a node of a Redis Cluster, which can't lock several records in one atomic step."""


class RedisClient:
    """A connection pool for the Redis at `url`.

    A failover can leave open connections to the former primary, which may then serve stale values or never reply.
    One failure of either kind therefore replaces the whole pool.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._redis = self._create_pool()
        self._drain_tasks: set[asyncio.Task[None]] = set()
        self._closed = asyncio.Event()

    async def execute_command(self, *command: CommandPart) -> Any:
        """Return the reply to `command`, or raise `StoreUnavailableError`. A command that may have run isn't resent."""
        try:
            with suppress(*DEMOTION_ERRORS):
                return await self._send_command(command)
            return await self._send_command(command)
        except (exceptions.RedisError, OSError) as error:
            raise _convert_error(error) from None

    async def close(self) -> None:
        """Close all connections, including those of replaced pools."""
        self._closed.set()
        await asyncio.gather(self._redis.aclose(), *self._drain_tasks)

    async def _send_command(self, command: tuple[CommandPart, ...]) -> Any:
        redis = self._redis
        try:
            return await redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except (*DEMOTION_ERRORS, exceptions.TimeoutError):
            if redis is self._redis:
                self._replace_pool()
            raise

    def _create_pool(self) -> Redis:
        try:
            pool = BlockingConnectionPool.from_url(
                self._url,
                timeout=TIMEOUT_SECONDS,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
            )
        except ValueError:
            raise InvalidSettingError("MCP_REDIS_URL: write it like redis://host:6379/0") from None
        return Redis.from_pool(pool)

    def _replace_pool(self) -> None:
        task = spawn_task(self._drain_pool(self._redis))
        self._drain_tasks.add(task)
        task.add_done_callback(self._drain_tasks.discard)
        self._redis = self._create_pool()

    async def _drain_pool(self, redis: Redis) -> None:
        """Close `redis` once the commands in flight have ended, or when this client is closed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), POOL_DRAIN_SECONDS)
        with suppress(exceptions.RedisError, OSError):
            await redis.aclose()


def _convert_error(error: Exception) -> StoreUnavailableError:
    failure = report_store_failure(error)
    if isinstance(error, CLUSTER_ERRORS) and not isinstance(error, DEMOTION_ERRORS):
        failure = RedisClusterError(failure.message)
        failure.cause = "Redis Cluster is not supported, so use a Redis with cluster mode off"
    return failure
