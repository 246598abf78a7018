"""The SQLite store's data directory, and fenced reads and writes across state.sqlite and counters.sqlite."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from app.errors import InvalidSettingError
from app.storage import HeldLock, LocalStore


def test_delete_expired_removes_only_expired_files(tmp_path):
    async def store_files(store):
        for name, ttl_seconds in (("old", 0), ("new", 60)):
            (store.temp_directory / name).write_text(name)
            await store.put_file(f"{name}/{name}.txt", store.temp_directory / name, ttl_seconds)
        await store.delete_expired()
        await store.close()

    asyncio.run(store_files(LocalStore(tmp_path)))
    assert [path.name for path in (tmp_path / "files").rglob("*")] == ["new", "new.txt"]


def test_newer_schema_version_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InvalidSettingError, match="later release"):
        LocalStore(tmp_path)


def test_fenced_read_waits_for_uncommitted_write(tmp_path):
    async def check_store(store):
        await store.put("job", b"old", 60)
        with closing(sqlite3.connect(tmp_path / "state.sqlite")) as stalled_writer:
            stalled_writer.execute("UPDATE entries SET value = ?", [b"new"])
            fenced_read = asyncio.create_task(store.get_fenced("job"))
            await asyncio.sleep(0.05)
            assert await store.get("job") == b"old"
            stalled_writer.commit()
        assert await fenced_read == b"new"
        await store.close()

    asyncio.run(check_store(LocalStore(tmp_path)))


def test_fenced_write_does_not_need_write_lock_of_counters(tmp_path):
    directory = tmp_path / "a name with ? and #"

    async def check_store(store):
        await store.acquire_locks(["lock"], "token", 60)
        with closing(sqlite3.connect(directory / "counters.sqlite")) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            assert await store.put_fenced("job", b"x", 60, HeldLock("lock", "token"))
        await store.close()

    asyncio.run(check_store(LocalStore(directory)))
