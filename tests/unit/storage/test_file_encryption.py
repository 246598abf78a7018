"""Stored files are encrypted, and the plaintext files of earlier releases stay readable."""

import random

import pytest

from app.errors import NewerFormatError, StoreUnavailableError
from app.storage import EncryptedStore, LocalStore, Repository, compute_digest
from app.storage.file_store import FileStore, StoredFile
from app.utils.units import MIB

pytestmark = pytest.mark.anyio
BASE_URL = "http://mcp.example.com"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def file_store(tmp_path):
    store = LocalStore(tmp_path)
    yield FileStore(EncryptedStore(store, "k" * 32), "service", BASE_URL)
    await store.close()


async def save_and_resolve(file_store, content, name="file.bin"):
    return await file_store.resolve_url((await file_store.save_bytes(content, name))["url"])


@pytest.mark.parametrize("size", [0, 1, MIB, 2 * MIB + 17])
async def test_file_and_its_copy_are_read_unchanged(file_store, size):
    content = random.Random(size).randbytes(size)
    original = await save_and_resolve(file_store, content)
    [copy] = (await file_store.copy_resolved_files(60)).values()
    assert await file_store.read_bytes(original) == await file_store.read_bytes(copy) == content


async def test_data_directory_has_neither_content_nor_name(file_store, tmp_path):
    await save_and_resolve(file_store, b"Salaries of 2027", "Salaries.csv")
    await file_store.copy_resolved_files(60)
    paths = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in paths if "Salaries" in path.name or b"Salaries" in path.read_bytes()] == []


async def test_modified_file_is_rejected(file_store, tmp_path):
    stored_file = await save_and_resolve(file_store, b"Pay 100")
    (tmp_path / "files" / stored_file.key).write_bytes(b"Pay 900")
    with pytest.raises(StoreUnavailableError):
        await file_store.read_bytes(stored_file)


async def test_plaintext_file_of_format_1_is_readable(file_store, tmp_path):
    key, source = f"{compute_digest('token')}/a.txt", tmp_path / "source"
    source.write_bytes(b"text")
    await file_store.encrypted_store.backend.put_file(key, source, 60)
    entry = StoredFile(owner="service", key=key, name="a.txt", mime_type="text/plain", size=4)
    await Repository(file_store.encrypted_store, "link", StoredFile, 60).put(compute_digest("token"), entry)
    assert await file_store.read_bytes(await file_store.resolve_url(f"{BASE_URL}/files/token")) == b"text"


async def test_reader_of_format_1_rejects_an_encrypted_file(file_store):
    token = (await file_store.save_bytes(b"text", "a.txt"))["url"].rpartition("/")[2]
    with pytest.raises(NewerFormatError):
        await Repository(file_store.encrypted_store, "link", StoredFile, 60).get(compute_digest(token))
