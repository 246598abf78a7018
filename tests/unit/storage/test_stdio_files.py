"""Over stdio, a file is stored as plaintext, because the client opens its path."""

import asyncio
from pathlib import Path

from app.storage import EncryptedStore, LocalStore
from app.storage.file_store import FileStore


def test_file_url_points_to_the_plaintext(tmp_path):
    store = LocalStore(tmp_path)

    file = asyncio.run(FileStore(EncryptedStore(store, "k" * 32), "service", None).save_bytes(b"Rows", "rows.csv"))
    asyncio.run(store.close())

    assert Path.from_uri(file["url"]).read_bytes() == b"Rows"
