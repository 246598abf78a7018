"""The store for replicas on several machines: Redis."""

import math
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, override

import anyio

from app.errors import NotFoundError
from app.storage.base import CounterState, HeldLock, Store, check_directory_writable
from app.storage.redis_client import RedisClient
from app.utils.units import MIB

KEY_PREFIX = "odoo-mcp:"
PUT_FENCED_SCRIPT = """
if redis.call('GET', KEYS[2]) ~= ARGV[3] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
INCREMENT_SCRIPT = """
local total = redis.call('INCRBY', KEYS[1], ARGV[1])
if redis.call('PTTL', KEYS[1]) < 0 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return {total, redis.call('PTTL', KEYS[1])}
"""
ACQUIRE_SCRIPT = """
for _, key in ipairs(KEYS) do
  if (redis.call('GET', key) or ARGV[1]) ~= ARGV[1] then return 0 end
end
for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1], 'PX', ARGV[2]) end
return 1
"""
RENEW_SCRIPT = """
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) ~= ARGV[1] then return 0 end
end
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ARGV[2]) end
return 1
"""
LOCK_TTL_SCRIPT = """
local max_ttl = 0
for _, key in ipairs(KEYS) do max_ttl = math.max(max_ttl, redis.call('PTTL', key)) end
return max_ttl
"""
RELEASE_SCRIPT = """
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
end
"""
APPEND_SCRIPT = """
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], 0, ARGV[3] - 1)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class RedisStore(Store):
    """A `Store` in the Redis server at `url`. A file is stored in chunks of 1 MiB."""

    def __init__(self, url: str) -> None:
        self.temp_directory = Path(tempfile.gettempdir())
        self._client = RedisClient(url)

    @override
    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._client.execute_command("GET", KEY_PREFIX + key)
        return value

    @override
    async def put(self, key: str, value: bytes, ttl_seconds: float) -> None:
        await self._client.execute_command("SET", KEY_PREFIX + key, value, "PX", _convert_to_milliseconds(ttl_seconds))

    @override
    async def add(self, key: str, value: bytes, ttl_seconds: float) -> bool:
        return bool(
            await self._client.execute_command(
                "SET", KEY_PREFIX + key, value, "NX", "PX", _convert_to_milliseconds(ttl_seconds)
            )
        )

    @override
    async def pop(self, key: str) -> bytes | None:
        value: bytes | None = await self._client.execute_command("GETDEL", KEY_PREFIX + key)
        return value

    @override
    async def put_fenced(self, key: str, value: bytes, ttl_seconds: float, lock: HeldLock) -> bool:
        ttl_ms = _convert_to_milliseconds(ttl_seconds)
        return bool(await self._execute_script(PUT_FENCED_SCRIPT, [key, lock.key], value, ttl_ms, lock.token))

    @override
    async def get_fenced(self, key: str) -> bytes | None:
        return await self.get(key)  # PUT_FENCED_SCRIPT checks the lock and writes in one atomic step.

    @override
    async def increment_counter(self, key: str, amount: int, ttl_seconds: float) -> CounterState:
        total, remaining_ms = await self._execute_script(
            INCREMENT_SCRIPT, [key], amount, _convert_to_milliseconds(ttl_seconds)
        )
        return CounterState(total, remaining_ms / 1000)

    @override
    async def acquire_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        return bool(await self._execute_script(ACQUIRE_SCRIPT, keys, token, _convert_to_milliseconds(ttl_seconds)))

    @override
    async def renew_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        return bool(await self._execute_script(RENEW_SCRIPT, keys, token, _convert_to_milliseconds(ttl_seconds)))

    @override
    async def get_max_lock_ttl(self, keys: list[str]) -> float:
        return float(await self._execute_script(LOCK_TTL_SCRIPT, keys)) / 1000

    @override
    async def release_locks(self, keys: list[str], token: str) -> None:
        await self._execute_script(RELEASE_SCRIPT, keys, token)

    @override
    async def is_locked(self, key: str) -> bool:
        return await self.get(key) is not None

    @override
    async def append(self, key: str, value: bytes, ttl_seconds: float, max_length: int) -> None:
        await self._execute_script(APPEND_SCRIPT, [key], value, _convert_to_milliseconds(ttl_seconds), max_length)

    @override
    async def get_newest(self, key: str, count: int) -> list[bytes]:
        return list(await self._client.execute_command("LRANGE", KEY_PREFIX + key, 0, count - 1))

    @override
    async def put_file(self, key: str, source: Path, ttl_seconds: float) -> None:
        async with await anyio.open_file(source, "rb") as file:
            offset = 0
            while chunk := await file.read(MIB):
                await self.put(_build_chunk_key(key, offset), chunk, ttl_seconds)
                offset += MIB

    @override
    async def delete_file(self, key: str, size: int) -> None:
        chunk_keys = [KEY_PREFIX + _build_chunk_key(key, offset) for offset in range(0, size + 1, MIB)]
        await self._client.execute_command("DEL", *chunk_keys)

    @override
    async def read_file(self, key: str, size: int) -> AsyncIterator[bytes]:
        for offset in range(0, size, MIB):
            chunk = await self.get(_build_chunk_key(key, offset))
            if chunk is None:
                raise NotFoundError("The file has expired.")
            yield chunk

    @override
    async def check_writable(self) -> None:
        # The keys are in different hash slots, so Redis Cluster rejects this probe as it would reject a lock set.
        await self.acquire_locks(["probe:1", "probe:2"], "probe", 1)
        await check_directory_writable(self.temp_directory)

    @override
    async def delete_expired(self) -> None:
        """Do nothing, since Redis deletes expired keys itself."""

    @override
    async def close(self) -> None:
        await self._client.close()

    async def _execute_script(self, script: str, keys: list[str], *arguments: str | bytes | int) -> Any:
        return await self._client.execute_command(
            "EVAL", script, len(keys), *(KEY_PREFIX + key for key in keys), *arguments
        )


def _build_chunk_key(file_key: str, offset: int) -> str:
    return f"file:{file_key}:{offset}"


def _convert_to_milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
