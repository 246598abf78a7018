"""Stores encrypted files behind unguessable, expiring URLs."""

import asyncio
import io
import mimetypes
import re
import secrets
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import anyio
from pydantic import BaseModel

from app import Json
from app.errors import InvalidInputError, NotFoundError, RateLimitError, StoreUnavailableError
from app.storage.base import Store, report_store_failure
from app.storage.digest import compute_digest
from app.storage.encrypted import EncryptedStore, Repository
from app.storage.file_cipher import FileEncryption, decrypt_chunks, encrypt_file
from app.storage.local import LocalStore
from app.storage.scope import TOTAL_FILE_QUOTA_KEY, Scope
from app.utils.units import GIB, HOUR, MIB, MINUTE

LINK_TTL_SECONDS = HOUR
CONTENT_TTL_SECONDS = LINK_TTL_SECONDS + 10 * MINUTE  # Lets a download finish after the URL has expired.
MAX_UPLOAD_BYTES = 64 * MIB
MAX_FILE_NAME_BYTES = 200
ENCRYPTED_FILE_NAME = "content"  # Store keys are not encrypted, so they omit the file's name.
CALLER_HOURLY_QUOTA_BYTES = 2 * GIB
TOTAL_HOURLY_QUOTA_BYTES = 8 * GIB
MIN_QUOTA_BYTES = 64 * 1024  # The minimum quota per file, so that the quota also bounds the number of files.

URL_PATTERN = re.compile(r"\s*[a-z]+://\S+\s*")
FILE_URL_PATTERN = re.compile(r"https?://\S+/files/(?P<token>[\w-]+)|file://\S+/(?P<token_digest>[0-9a-f]{64})/[^/]+")


class ExportOrigin(BaseModel):
    """Marks a file as an export of this service."""

    model: str
    timezone: str
    database: str = ""  # Empty in an entry that release 1.0.0 stored.

    def is_from_database(self, database: str) -> bool:
        """Return whether the file was exported from `database`, or `self.database` is empty."""
        return self.database in ("", database)


class StoredFile(BaseModel):
    """The metadata of a file whose content is stored under `key`."""

    owner: str
    key: str
    name: str
    mime_type: str
    size: int
    origin: ExportOrigin | None = None
    encryption: FileEncryption | None = None  # None for a `file://` URL, and in an entry of release 2.0.0 or earlier.


@dataclass(frozen=True)
class FileStore:
    """The files of the caller named `owner`."""

    encrypted_store: EncryptedStore
    owner: str
    base_url: str | None  # None over stdio, where a file's URL is a local path.
    resolved_files: dict[str, StoredFile] = field(default_factory=dict)  # The files that this call resolved, by URL.

    @asynccontextmanager
    async def create_temporary_path(self) -> AsyncIterator[Path]:
        """Yield a temporary path at which to write a file for `save_file`. The path is deleted on exit."""
        try:
            with tempfile.TemporaryDirectory(dir=self._backend.temp_directory) as directory:
                yield Path(directory, "draft")
        except OSError as error:
            raise report_store_failure(error) from None

    async def save_file(
        self, path: Path, name: str, mime_type: str | None = None, origin: ExportOrigin | None = None
    ) -> Json:
        """Consume the file at `path`, and return its `url`, `name`, `mime_type`, `size` and `expires_at`."""
        size = (await anyio.Path(path).stat()).st_size
        await self._consume_quota(size)
        token, name = secrets.token_urlsafe(24), _sanitize_file_name(name)
        mime_type = mime_type or mimetypes.guess_file_type(name)[0] or "application/octet-stream"
        # A client opens a `file://` URL directly, so that file must be plaintext.
        encryption = None if self._local_directory else await asyncio.to_thread(encrypt_file, path)
        key = f"{compute_digest(token)}/{ENCRYPTED_FILE_NAME if encryption else name}"
        expires_at = datetime.fromtimestamp(int(time.time() + LINK_TTL_SECONDS), UTC)
        stored_file = StoredFile(
            owner=self.owner, key=key, name=name, mime_type=mime_type, size=size, origin=origin, encryption=encryption
        )
        try:
            await self._backend.put_file(key, path, CONTENT_TTL_SECONDS)
            await _create_link_repository(self.encrypted_store).put(compute_digest(token), stored_file)
        except StoreUnavailableError, OSError:
            with suppress(StoreUnavailableError):
                await self._backend.delete_file(key, size)
                await self._restore_quota(size)
            raise
        url = (self._local_directory / key).as_uri() if self._local_directory else f"{self.base_url}/files/{token}"
        return {"url": url, "name": name, "mime_type": mime_type, "size": size, "expires_at": expires_at.isoformat()}

    async def save_bytes(self, content: bytes, name: str, mime_type: str | None = None) -> Json:
        """Store `content` as a file, and return the same keys as `save_file`."""
        async with self.create_temporary_path() as path:
            await asyncio.to_thread(path.write_bytes, content)
            return await self.save_file(path, name, mime_type)

    async def read_bytes(self, stored_file: StoredFile) -> bytes:
        """Return the content of `stored_file`."""
        buffer = io.BytesIO()
        async for chunk in iter_file_chunks(self._backend, stored_file):
            buffer.write(chunk)
        return buffer.getvalue()

    async def resolve_url(self, url: str) -> StoredFile:
        """Return the caller's stored file at `url`. No other URL is fetched, and no other path is read."""
        match = FILE_URL_PATTERN.fullmatch(url.strip())
        if not match:
            raise InvalidInputError(
                "The service fetches no URL but its own files. Upload with POST /files, or send the content."
            )
        token_digest = match["token_digest"] or compute_digest(match["token"])
        link_repository = _create_link_repository(self.encrypted_store)
        stored_file = self.resolved_files.get(url) or await link_repository.get(token_digest)
        if stored_file is None or stored_file.owner != self.owner:
            raise NotFoundError(
                "This caller has no such file. A URL expires after an hour, and is valid here only for its own caller."
            )
        if stored_file.size > MAX_UPLOAD_BYTES:
            raise InvalidInputError(f"The file is over {MAX_UPLOAD_BYTES // MIB} MiB. Split it.")
        self.resolved_files[url] = stored_file
        return stored_file

    async def copy_resolved_files(self, ttl_seconds: float) -> dict[str, StoredFile]:
        """Return a copy of each of `resolved_files`, by URL, for a call that resumes after the URLs have expired."""
        return {url: await self._copy_file(original, ttl_seconds) for url, original in self.resolved_files.items()}

    @property
    def _backend(self) -> Store:
        return self.encrypted_store.backend

    @property
    def _quota_bytes_by_key(self) -> dict[str, int]:
        return {
            Scope.build_file_quota_key(self.owner): CALLER_HOURLY_QUOTA_BYTES,
            TOTAL_FILE_QUOTA_KEY: TOTAL_HOURLY_QUOTA_BYTES,
        }

    @property
    def _local_directory(self) -> Path | None:
        """The directory that `file://` URLs point into, or None if files are downloaded over HTTP."""
        if self.base_url is None and isinstance(self._backend, LocalStore):
            return self._backend.files_directory
        return None

    async def _copy_file(self, original: StoredFile, ttl_seconds: float) -> StoredFile:
        await self._consume_quota(original.size)
        key = f"{secrets.token_hex(32)}/{ENCRYPTED_FILE_NAME}"
        async with self.create_temporary_path() as path:
            async with await anyio.open_file(path, "wb") as file:
                async for chunk in iter_file_chunks(self._backend, original):
                    await file.write(chunk)
            encryption = await asyncio.to_thread(encrypt_file, path)
            await self._backend.put_file(key, path, ttl_seconds)
        return original.model_copy(update={"key": key, "encryption": encryption})

    async def _consume_quota(self, size: int) -> None:
        """Consume `size` bytes of the caller and total quotas, or consume nothing and raise RateLimitError."""
        reset_delays = []
        for key, quota_bytes in self._quota_bytes_by_key.items():
            counter = await self._backend.increment_counter(key, max(size, MIN_QUOTA_BYTES), HOUR)
            if counter.total > quota_bytes:
                reset_delays.append(counter.seconds_left)
        if reset_delays:
            await self._restore_quota(size)
            retry_after = int(max(reset_delays)) + 1
            raise RateLimitError(
                f"The quota for stored files is exhausted. Try again in {retry_after} seconds.", retry_after=retry_after
            )

    async def _restore_quota(self, size: int) -> None:
        for key in self._quota_bytes_by_key:
            await self._backend.increment_counter(key, -max(size, MIN_QUOTA_BYTES), HOUR)


async def find_file_by_token(encrypted_store: EncryptedStore, token: str) -> StoredFile | None:
    """Return the file whose URL ends in `token`, regardless of `owner`, or None if the URL has expired."""
    return await _create_link_repository(encrypted_store).get(compute_digest(token))


def iter_file_chunks(backend: Store, stored_file: StoredFile) -> AsyncIterator[bytes]:
    """Yield the plaintext of `stored_file` in chunks."""
    chunks = backend.read_file(stored_file.key, stored_file.size)
    return decrypt_chunks(chunks, stored_file.encryption) if stored_file.encryption else chunks


def is_url(data: str) -> bool:
    """Return whether `data` is a URL, as opposed to the content of a file."""
    return bool(URL_PATTERN.fullmatch(data))


def _create_link_repository(encrypted_store: EncryptedStore) -> Repository[StoredFile]:
    # Format 2 has `encryption`. A replica that reads only format 1 rejects the entry instead of serving ciphertext.
    migrations = (lambda entry: entry | {"encryption": None},)
    return Repository(encrypted_store, "link", StoredFile, LINK_TTL_SECONDS, migrations)


def _sanitize_file_name(name: str) -> str:
    """Return `name` in a form that is safe in a path and in an HTTP header."""
    safe_name = re.sub(r"[^\w .,()+-]", "_", name)
    return safe_name.encode()[-MAX_FILE_NAME_BYTES:].decode(errors="ignore").strip(" .") or "file"
