"""The store for one machine: SQLite files and a directory, which several processes can share."""

import asyncio
import json
import os
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import override

import anyio

from app.errors import InvalidSettingError
from app.storage.base import CounterState, HeldLock, Store, check_directory_writable, report_store_failure
from app.storage.sqlite import SqliteDatabase
from app.utils.units import DAY, MIB

FILE_KEY_PREFIX = "file:"

UPSERT_CLAUSE = "INSERT INTO entries VALUES (:key, :value, :expires) ON CONFLICT (key) DO UPDATE SET"
KEYS_CONDITION = "key IN (SELECT value FROM json_each(:keys))"

GET_SQL = "SELECT value FROM entries WHERE key = :key AND expires > :now"
PUT_SQL = f"{UPSERT_CLAUSE} value = :value, expires = :expires"
ADD_SQL = f"{PUT_SQL} WHERE expires <= :now RETURNING 1"
POP_SQL = "DELETE FROM entries WHERE key = :key AND expires > :now RETURNING value"
# The lock is in counters.sqlite, and can expire between the check and the commit. Both steps run under the write lock
# of state.sqlite, which GET_FENCED_SQL also acquires, so the lock's next holder still reads the written value.
PUT_FENCED_SQL = """INSERT OR REPLACE INTO entries SELECT :key, :value, :expires
    WHERE EXISTS (SELECT 1 FROM attached.entries WHERE key = :lock_key AND value = :token AND expires > :now)
    RETURNING 1"""
GET_FENCED_SQL = f"BEGIN IMMEDIATE; {GET_SQL}"
INCREMENT_SQL = f"""{UPSERT_CLAUSE}
    value = iif(expires > :now, value, 0) + :value, expires = iif(expires > :now, expires, :expires)
    RETURNING value, expires - :now"""
ACQUIRE_SQL = f"""INSERT OR REPLACE INTO entries
    SELECT requested.value, :token, :expires FROM json_each(:keys) AS requested
    WHERE NOT EXISTS (SELECT 1 FROM entries WHERE {KEYS_CONDITION} AND expires > :now AND value != :token)
    RETURNING 1"""
RENEW_SQL = f"""UPDATE entries SET expires = :expires WHERE {KEYS_CONDITION} AND :key_count =
    (SELECT count(*) FROM entries WHERE {KEYS_CONDITION} AND expires > :now AND value = :token)
    RETURNING 1"""
LOCK_TTL_SQL = f"SELECT coalesce(max(expires) - :now, 0) FROM entries WHERE {KEYS_CONDITION} AND expires > :now"
RELEASE_SQL = f"DELETE FROM entries WHERE {KEYS_CONDITION} AND value = :token"
APPEND_SQL = """
    DELETE FROM lists WHERE key = :key AND expires <= :now;
    INSERT INTO lists (key, value, expires) VALUES (:key, :value, :expires);
    DELETE FROM lists WHERE key = :key
        AND place NOT IN (SELECT place FROM lists WHERE key = :key ORDER BY place DESC LIMIT :max_length);
    UPDATE lists SET expires = :expires WHERE key = :key"""
GET_NEWEST_SQL = "SELECT value FROM lists WHERE key = :key AND expires > :now ORDER BY place DESC LIMIT :count"
DELETE_EXPIRED_ENTRIES_SQL = "DELETE FROM entries WHERE expires <= :now RETURNING key"
DELETE_EXPIRED_LISTS_SQL = "DELETE FROM lists WHERE expires <= :now"


class LocalStore(Store):
    """A `Store` in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.resolve()
        self.files_directory = self._directory / "files"
        self.temp_directory = self._directory / "scratch"
        counters_path = self._directory / "counters.sqlite"
        try:
            for path in (self._directory, self.files_directory, self.temp_directory):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Jobs must survive a power failure. Counters and locks need no durability, and are written by most calls.
            with ExitStack() as on_failure:
                self._counters = SqliteDatabase(counters_path, is_durable=False)
                on_failure.callback(self._counters.close)
                self._state = SqliteDatabase(
                    self._directory / "state.sqlite", is_durable=True, attached_path=counters_path
                )
                on_failure.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise InvalidSettingError(f"MCP_DATA_DIR can't be used: {error}") from None

    def load_or_create_key(self) -> str:
        """Return the encryption key in `secret.key`.

        If processes create the file concurrently, all use the first key.
        """
        path = self._directory / "secret.key"
        with tempfile.NamedTemporaryFile("w", dir=self.temp_directory) as temp_file:
            if not path.exists():
                temp_file.write(secrets.token_hex(32))
                temp_file.flush()
                os.fsync(temp_file.fileno())
                with suppress(FileExistsError):
                    os.link(temp_file.name, path)
        return path.read_text()

    @override
    async def get(self, key: str) -> bytes | None:
        rows = await self._state.execute_transaction(GET_SQL, key=key)
        return rows[0][0] if rows else None

    @override
    async def put(self, key: str, value: bytes, ttl_seconds: float) -> None:
        await self._state.execute_transaction(PUT_SQL, key=key, value=value, ttl_seconds=ttl_seconds)

    @override
    async def add(self, key: str, value: bytes, ttl_seconds: float) -> bool:
        return bool(await self._state.execute_transaction(ADD_SQL, key=key, value=value, ttl_seconds=ttl_seconds))

    @override
    async def pop(self, key: str) -> bytes | None:
        rows = await self._state.execute_transaction(POP_SQL, key=key)
        return rows[0][0] if rows else None

    @override
    async def put_fenced(self, key: str, value: bytes, ttl_seconds: float, lock: HeldLock) -> bool:
        rows = await self._state.execute_transaction(
            PUT_FENCED_SQL, key=key, value=value, ttl_seconds=ttl_seconds, lock_key=lock.key, token=lock.token.encode()
        )
        return bool(rows)

    @override
    async def get_fenced(self, key: str) -> bytes | None:
        rows = await self._state.execute_transaction(GET_FENCED_SQL, key=key)
        return rows[0][0] if rows else None

    @override
    async def increment_counter(self, key: str, amount: int, ttl_seconds: float) -> CounterState:
        [row] = await self._counters.execute_transaction(INCREMENT_SQL, key=key, value=amount, ttl_seconds=ttl_seconds)
        return CounterState(*row)

    @override
    async def acquire_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        rows = await self._counters.execute_transaction(
            ACQUIRE_SQL, keys=json.dumps(keys), token=token.encode(), ttl_seconds=ttl_seconds
        )
        return bool(rows)

    @override
    async def renew_locks(self, keys: list[str], token: str, ttl_seconds: float) -> bool:
        rows = await self._counters.execute_transaction(
            RENEW_SQL, keys=json.dumps(keys), key_count=len(keys), token=token.encode(), ttl_seconds=ttl_seconds
        )
        return bool(rows)

    @override
    async def get_max_lock_ttl(self, keys: list[str]) -> float:
        [(ttl_seconds,)] = await self._counters.execute_transaction(LOCK_TTL_SQL, keys=json.dumps(keys))
        return float(ttl_seconds)

    @override
    async def release_locks(self, keys: list[str], token: str) -> None:
        await self._counters.execute_transaction(RELEASE_SQL, keys=json.dumps(keys), token=token.encode())

    @override
    async def is_locked(self, key: str) -> bool:
        return bool(await self._counters.execute_transaction(GET_SQL, key=key))

    @override
    async def append(self, key: str, value: bytes, ttl_seconds: float, max_length: int) -> None:
        await self._state.execute_transaction(
            APPEND_SQL, key=key, value=value, ttl_seconds=ttl_seconds, max_length=max_length
        )

    @override
    async def get_newest(self, key: str, count: int) -> list[bytes]:
        return [value for (value,) in await self._state.execute_transaction(GET_NEWEST_SQL, key=key, count=count)]

    @override
    async def put_file(self, key: str, source: Path, ttl_seconds: float) -> None:
        # The entry is written first, so that `delete_expired` also finds a file that a crash leaves behind.
        await self.put(FILE_KEY_PREFIX + key, b"", ttl_seconds)
        target = anyio.Path(self.files_directory / key)
        await target.parent.mkdir()
        await anyio.Path(source).rename(target)

    @override
    async def delete_file(self, key: str, size: int) -> None:
        await asyncio.to_thread(self._remove_file_directory, key)

    @override
    async def read_file(self, key: str, size: int) -> AsyncIterator[bytes]:
        try:
            async with await anyio.open_file(self.files_directory / key, "rb") as file:
                while chunk := await file.read(min(size, MIB)):
                    yield chunk
        except OSError as error:
            raise report_store_failure(error) from None

    @override
    async def check_writable(self) -> None:
        for database in (self._state, self._counters):
            await database.execute_transaction(PUT_SQL, key="probe", value=0, ttl_seconds=1)
            database.raise_if_corrupt()
        await check_directory_writable(self.temp_directory)

    @override
    async def delete_expired(self) -> None:
        await self._counters.execute_transaction(DELETE_EXPIRED_ENTRIES_SQL)
        await self._state.execute_transaction(DELETE_EXPIRED_LISTS_SQL)
        expired_keys = [key for (key,) in await self._state.execute_transaction(DELETE_EXPIRED_ENTRIES_SQL)]
        await asyncio.to_thread(self._remove_expired_files, expired_keys)

    @override
    async def close(self) -> None:
        self._state.close()
        self._counters.close()

    def _remove_file_directory(self, key: str) -> None:
        shutil.rmtree((self.files_directory / key).parent, ignore_errors=True)

    def _remove_expired_files(self, expired_keys: list[str]) -> None:
        """Remove the files of `expired_keys`, and temporary directories that are over a day old."""
        for key in expired_keys:
            if key.startswith(FILE_KEY_PREFIX):
                self._remove_file_directory(key.removeprefix(FILE_KEY_PREFIX))
        for temp_path in self.temp_directory.iterdir():
            with suppress(FileNotFoundError):
                if temp_path.stat().st_mtime < time.time() - DAY:
                    shutil.rmtree(temp_path, ignore_errors=True)
