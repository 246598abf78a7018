"""Typed, encrypted and versioned entries on top of a store."""

import base64
import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel

from app import Json
from app.errors import NewerFormatError, WrongEncryptionKeyError
from app.storage.base import HeldLock, Store
from app.storage.digest import compute_digest


class EntryName(NamedTuple):
    """An entry's name, with the `legacy` names under which a read finds what an earlier release has stored."""

    current: str
    legacy: tuple[str, ...] = ()


class EncryptedStore:
    """A `Store` backend, and the cipher for its entries, which is derived from `secret_key`."""

    def __init__(self, backend: Store, secret_key: str) -> None:
        self.backend = backend
        self.cipher = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret_key.encode()).digest()))


@dataclass(frozen=True)
class Repository[Entry: BaseModel]:
    """The entries of one `kind`. An entry's name is often a token, so only the name's digest is stored.

    The first byte of an entry is its format version. A change to `entry_type` needs a new item in `migrations`, which
    increments that version.
    """

    encrypted_store: EncryptedStore
    kind: str
    entry_type: type[Entry]
    ttl_seconds: float
    migrations: tuple[Callable[[Json], Json], ...] = ()  # From format 1 to 2, from 2 to 3, and so on.

    async def get(self, name: str | EntryName) -> Entry | None:
        """Return the entry `name`, or None if the entry is absent or has expired."""
        return await self._read_entry(name, self._backend.get)

    async def pop(self, name: str) -> Entry | None:
        """Delete and return the entry `name`. Only one of several concurrent callers receives the entry."""
        if await self.get(name) is None:  # `get` raises for an unreadable entry, which prevents its deletion.
            return None
        payload = await self._backend.pop(self._build_key(name))
        return self._decrypt_entry(payload) if payload else None

    async def put(self, name: str | EntryName, entry: Entry) -> None:
        """Store `entry` under `name`."""
        await self._backend.put(self._build_key(name), self._encrypt_entry(entry), self.ttl_seconds)

    async def add(self, name: str | EntryName, entry: Entry) -> bool:
        """Store `entry` only if `name` is absent, and return whether `entry` was stored."""
        return await self._backend.add(self._build_key(name), self._encrypt_entry(entry), self.ttl_seconds)

    async def put_fenced(self, name: str | EntryName, entry: Entry, lock: HeldLock) -> bool:
        """Store `entry` only if `lock` is still held with its token, and return whether `entry` was stored."""
        return await self._backend.put_fenced(self._build_key(name), self._encrypt_entry(entry), self.ttl_seconds, lock)

    async def get_fenced(self, name: str | EntryName) -> Entry | None:
        """Return the entry `name`, after any concurrent `put_fenced` that passed the lock check has committed."""
        return await self._read_entry(name, self._backend.get_fenced)

    async def append(self, name: str, entry: Entry, max_length: int) -> None:
        """Append `entry` to the list `name`, which retains its `max_length` newest entries."""
        await self._backend.append(self._build_key(name), self._encrypt_entry(entry), self.ttl_seconds, max_length)

    async def get_newest(self, name: str, count: int) -> list[Entry]:
        """Return the last `count` entries of the list `name`, newest first."""
        return [
            self._decrypt_entry(payload) for payload in await self._backend.get_newest(self._build_key(name), count)
        ]

    @property
    def _backend(self) -> Store:
        return self.encrypted_store.backend

    @property
    def _format_version(self) -> int:
        return len(self.migrations) + 1

    async def _read_entry(self, name: str | EntryName, read: Callable[[str], Awaitable[bytes | None]]) -> Entry | None:
        for candidate in (name, *(name.legacy if isinstance(name, EntryName) else ())):
            if payload := await read(self._build_key(candidate)):
                return self._decrypt_entry(payload)
        return None

    def _build_key(self, name: str | EntryName) -> str:
        return f"{self.kind}:{compute_digest(name.current if isinstance(name, EntryName) else name)}"

    def _encrypt_entry(self, entry: Entry) -> bytes:
        return bytes([self._format_version]) + self.encrypted_store.cipher.encrypt(entry.model_dump_json().encode())

    def _decrypt_entry(self, payload: bytes) -> Entry:
        format_version, ciphertext = payload[0], payload[1:]
        if format_version > self._format_version:
            raise NewerFormatError(
                "The store holds an entry from a later release. The operator must upgrade the service."
            )
        try:
            data = json.loads(self.encrypted_store.cipher.decrypt(ciphertext))
        except InvalidToken:
            raise WrongEncryptionKeyError(
                "The store holds an entry that was encrypted with another MCP_SECRET_KEY."
            ) from None
        for migrate in self.migrations[format_version - 1 :]:
            data = migrate(data)
        return self.entry_type.model_validate(data)
