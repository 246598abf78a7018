"""The job repository: reading a job needs no lock, and writing a job requires the job's lock."""

import asyncio

import pytest

from app.errors import StoreUnavailableError
from app.jobs.job import Job
from app.jobs.repository import JobRepository
from app.storage import EncryptedStore, LocalStore, LockSet, Scope

SCOPE = Scope("https://odoo.example.com").with_database("acme").with_caller("service", 7)


@pytest.fixture
def run_with_two_calls(tmp_path):
    """A function that runs `check(runner, reader)` with two job repositories. `runner` holds the lock of job "k"."""

    async def run_check(check):
        encrypted_store = EncryptedStore(LocalStore(tmp_path), "secret")
        runner, reader = (
            JobRepository(encrypted_store, SCOPE, LockSet(encrypted_store.backend, SCOPE)) for _ in range(2)
        )
        try:
            await runner.acquire_lock("k")
            await runner.put(build_job())
            await check(runner, reader)
        finally:
            await runner.locks.release_all()
            await reader.locks.release_all()
            await encrypted_store.backend.close()

    return lambda check: asyncio.run(run_check(check))


def build_job(**fields):
    return Job(id="k", fingerprint="f", **fields)


async def expire_lock(repository):
    """Expire the lock of the job "k" in the store, without notifying the lock's holder."""
    lock = repository.locks.build_held_lock(SCOPE.build_job_lock_name("k"))
    await repository.encrypted_store.backend.acquire_locks([lock.key], lock.token, -1)


def test_expired_lock_marks_running_job_as_failed(run_with_two_calls):
    async def check_repository(runner, reader):
        assert (await reader.get("k")).status == "running"
        await expire_lock(runner)
        job = await reader.get("k")
        assert (job.status, job.error["error"]) == ("failed", "interrupted")

    run_with_two_calls(check_repository)


def test_reading_own_job_keeps_its_lock(run_with_two_calls):
    async def check_repository(runner, reader):
        assert (await runner.get("k")).status == "running"
        assert not await reader.try_acquire_lock("k")

    run_with_two_calls(check_repository)


@pytest.mark.parametrize("expected_status", ["done", "running"])
def test_job_that_ends_or_restarts_during_read_is_not_failed(run_with_two_calls, monkeypatch, expected_status):
    async def check_repository(runner, reader):
        async def end_job_before_lock_check(name):
            monkeypatch.undo()
            await runner.put(build_job(status="done" if expected_status == "done" else "failed"))
            await runner.locks.release([name])
            is_locked = await reader.locks.is_locked(name)
            if expected_status == "running":
                await runner.acquire_lock("k")
                await runner.put(build_job(started_at=1))
            return is_locked

        monkeypatch.setattr(reader.locks, "is_locked", end_job_before_lock_check)
        assert (await reader.get("k")).status == expected_status

    run_with_two_calls(check_repository)


def test_holder_of_expired_lock_cannot_overwrite_job(run_with_two_calls):
    async def check_repository(runner, successor):
        await expire_lock(runner)
        await successor.acquire_lock("k")
        await successor.put(build_job(status="done", result={"ids": [7]}))
        with pytest.raises(StoreUnavailableError):
            await runner.put(build_job())
        assert (await successor.get("k")).result == {"ids": [7]}

    run_with_two_calls(check_repository)
