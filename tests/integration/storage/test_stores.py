"""The operations of the SQLite and Redis stores, and the format of stored entries."""

import asyncio
import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from app.auth.oauth import SignInProvider
from app.errors import NewerFormatError, WrongEncryptionKeyError
from app.jobs.repository import create_job_entry_repository
from app.policy import PolicyFile
from app.storage import EncryptedStore, HeldLock, LocalStore, RedisStore, Repository, Scope
from tests.support.odoo import ROOT

# Release 1.0.0 wrote this file with `SECRET_KEY`. Never regenerate the file: add a new file for each new format.
FORMAT_1_PATH = ROOT / "tests/stored/format-1.json"
SECRET_KEY = "the key of the stored test entries"


class SampleEntry(BaseModel):
    text: str


class Format1Scope(Scope):
    """The scope of the tokens in `FORMAT_1_PATH`, which were issued for an Odoo URL without a database suffix."""

    def build_oauth_token_name(self, base_url, token):
        return f"{base_url}\n{self.odoo_url}\n{token}"


def create_sign_in_provider(store):
    scope = Format1Scope("https://odoo.example.com")
    return SignInProvider("https://mcp.example.com", EncryptedStore(store, SECRET_KEY), PolicyFile(), scope)


@pytest.fixture
def run_with_store(store_settings, tmp_path):
    """A function that runs the coroutine function `check(store)` on a new store."""

    async def run_check(check):
        url = store_settings.get("mcp_redis_url")
        store = RedisStore(url) if url else LocalStore(tmp_path / "data")
        try:
            await check(store)
        finally:
            await store.close()

    return lambda check: asyncio.run(run_check(check))


def test_add_pop_and_increment_are_atomic_and_entries_expire(run_with_store):
    async def check_store(store):
        assert sum(await asyncio.gather(*(store.add("claim", b"x", 60) for _ in range(20)))) == 1
        assert (await asyncio.gather(*(store.pop("claim") for _ in range(20)))).count(b"x") == 1
        counters = await asyncio.gather(*(store.increment_counter("shared", 1, 60) for _ in range(20)))
        assert sorted(counter.total for counter in counters) == list(range(1, 21))

        await store.put("expiring", b"x", 0.05)
        await store.increment_counter("counter", 5, 0.05)
        await asyncio.sleep(0.1)
        assert await store.get("expiring") is None
        assert await store.add("expiring", b"y", 60)
        assert (await store.increment_counter("counter", 1, 60)).total == 1

    run_with_store(check_store)


def test_locks_are_acquired_atomically_and_expire(run_with_store):
    async def check_store(store):
        attempts = [store.acquire_locks(["a", "b"], f"token {index}", 60) for index in range(20)]
        assert sum(await asyncio.gather(*attempts)) == 1
        assert await store.acquire_locks(["c"], "first", 60)
        assert await store.acquire_locks(["c", "d"], "first", 0.05)
        assert not await store.acquire_locks(["e", "a"], "first", 60)
        assert await store.acquire_locks(["e"], "second", 60)
        await store.release_locks(["e"], "first")
        assert not await store.acquire_locks(["e"], "first", 60)
        await store.release_locks(["e"], "second")
        await asyncio.sleep(0.1)
        assert [await store.is_locked(key) for key in "ace"] == [True, False, False]
        assert await store.acquire_locks(["c", "d", "e"], "third", 60)

    run_with_store(check_store)


def test_fenced_write_requires_unexpired_lock_with_same_token(run_with_store):
    first_lock, second_lock = HeldLock("lock", "first"), HeldLock("lock", "second")

    async def check_store(store):
        assert not await store.put_fenced("job", b"never locked", 60, first_lock)
        await store.acquire_locks(["lock"], "first", 60)
        assert await store.put_fenced("job", b"first", 60, first_lock)

        await store.acquire_locks(["lock"], "first", 0.05)
        await asyncio.sleep(0.1)
        assert not await store.put_fenced("job", b"expired", 60, first_lock)
        assert await store.get_fenced("job") == b"first"

        await store.acquire_locks(["lock"], "second", 60)
        assert await store.put_fenced("job", b"second", 60, second_lock)
        assert not await store.put_fenced("job", b"stale", 60, first_lock)
        assert await store.get("job") == b"second"

    run_with_store(check_store)


def test_list_retains_newest_entries_in_order(run_with_store):
    async def check_store(store):
        notes = Repository(EncryptedStore(store, SECRET_KEY), "note", SampleEntry, 60)
        expiring_notes = replace(notes, ttl_seconds=0.05)

        async def read_texts(name, count):
            return [note.text for note in await notes.get_newest(name, count)]

        for index in range(5):
            await notes.append("ann", SampleEntry(text=str(index)), max_length=3)
        await expiring_notes.append("bob", SampleEntry(text="old"), max_length=3)
        await asyncio.sleep(0.1)
        assert await read_texts("bob", 9) == []
        await notes.append("bob", SampleEntry(text="new"), max_length=3)
        assert await read_texts("ann", 9) == ["4", "3", "2"]
        assert await read_texts("ann", 2) == ["4", "3"]
        assert await read_texts("bob", 9) == ["new"]

    run_with_store(check_store)


def test_older_format_is_migrated_and_newer_format_raises(run_with_store):
    async def check_store(store):
        format_1 = Repository(EncryptedStore(store, SECRET_KEY), "note", SampleEntry, 60)
        format_2 = replace(format_1, migrations=(lambda data: {"text": data["text"].upper()},))
        await format_1.put("old", SampleEntry(text="migrated"))
        await format_2.put("new", SampleEntry(text="as it is"))
        assert [(await format_2.get(name)).text for name in ("old", "new")] == ["MIGRATED", "as it is"]
        for read_entry in (format_1.get, format_1.pop):
            with pytest.raises(NewerFormatError):
                await read_entry("new")
        assert await format_2.pop("new") == SampleEntry(text="as it is")

    run_with_store(check_store)


@pytest.mark.parametrize("kind", ["grant", "access"])
def test_sign_in_in_newer_format_raises_instead_of_signing_out(run_with_store, kind):
    fixture = json.loads(FORMAT_1_PATH.read_text())

    async def check_store(store):
        for key, value in fixture["entries"].items():
            await store.put(key, b"\x63" + value.encode()[1:] if key.startswith(kind) else value.encode(), 60)
        with pytest.raises(NewerFormatError):
            await create_sign_in_provider(store).find_caller_by_token(fixture["access_token"])

    run_with_store(check_store)


def test_format_1_entries_are_readable(run_with_store):
    fixture = json.loads(FORMAT_1_PATH.read_text())

    async def check_store(store):
        for key, value in fixture["entries"].items():
            await store.put(key, value.encode(), 60)
        provider = create_sign_in_provider(store)
        caller = await provider.find_caller_by_token(fixture["access_token"])
        assert (caller.name, caller.credential.login, caller.credential.secret) == ("user:7", "ann", "a password")
        client = await provider.get_client("desk")
        refresh_token = await provider.load_refresh_token(client, fixture["refresh_token"])
        new_tokens = await provider.exchange_refresh_token(client, refresh_token, [])
        assert await provider.find_caller_by_token(new_tokens.access_token) == caller

        job = await create_job_entry_repository(EncryptedStore(store, SECRET_KEY)).get("name")
        assert (job.fingerprint, job.status, job.result) == ("fingerprint", "done", {"ids": [7]})
        with pytest.raises(WrongEncryptionKeyError, match="MCP_SECRET_KEY"):
            await create_job_entry_repository(EncryptedStore(store, "another key")).get("name")

    run_with_store(check_store)
