"""Faults of the SQLite store that can be simulated in process."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from app import service
from app.errors import InvalidSettingError
from app.settings import Settings
from app.storage import LocalStore
from tests.support.service import wait_until

OFFLINE_SETTINGS = {"odoo_url": "http://127.0.0.1:9", "odoo_user": "a", "odoo_password": "b"}


@pytest.mark.parametrize("name", ["counters", "state"])
def test_sqlite_write_lock_of_another_process_blocks_only_writers(start_offline_service, thread_pool, tmp_path, name):
    agent = start_offline_service()
    with closing(sqlite3.connect(tmp_path / f"data/{name}.sqlite")) as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        upload = thread_pool.submit(agent.upload_file, b"x")
        wait_until(lambda: list((tmp_path / "data/scratch").iterdir()))
        for _ in range(20):
            assert agent.http.get("/files/unknown").status_code == 404
        assert not upload.done()
    assert agent.http.get(upload.result()).content == b"x"


def test_unsupported_sqlite_version_fails_at_startup(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidSettingError, match=r"needs 3\.35"):
        LocalStore(tmp_path)


def test_cleanup_task_logs_error_and_continues(monkeypatch, tmp_path):
    monkeypatch.setattr(service, "CLEANUP_INTERVAL_SECONDS", 0)
    instance = service.Service(Settings(_env_file=None, **OFFLINE_SETTINGS, mcp_data_dir=tmp_path))

    async def run_two_cleanups():
        cleanup_runs = asyncio.Semaphore(0)

        async def fail_cleanup():
            cleanup_runs.release()
            raise KeyError

        instance.encrypted_store.backend.delete_expired = fail_cleanup
        async with instance.run_lifespan(), asyncio.timeout(10):
            await cleanup_runs.acquire()
            await cleanup_runs.acquire()

    with capture_logs() as lines:
        asyncio.run(run_two_cleanups())
    assert [line["event"] for line in lines[:2]] == ["sweep failed"] * 2
