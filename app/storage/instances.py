"""Maps an instance's id to the namespace of its entries, whichever URL a replica uses to reach the instance.

A namespace is the first URL by which a database was reached, so its entries keep the names that release 2.0.0 uses.
"""

import secrets
import time
from dataclasses import dataclass

from pydantic import BaseModel

from app.errors import WrongEncryptionKeyError
from app.storage.encrypted import EncryptedStore, Repository
from app.storage.locks import LockSet
from app.storage.scope import Scope
from app.utils.units import DAY

REGISTRY_TTL_SECONDS = 400 * DAY
ADDRESS_TTL_SECONDS = 32 * DAY  # Longer than any entry that an earlier release has stored under an address.
MAX_ADDRESSES = 16
MAX_DATABASES = 32


class DatabaseFingerprint(BaseModel):
    """The values that tell databases with the same name apart. An empty value is unknown."""

    created_at: str = ""
    uuid: str = ""  # Readable only by an administrator. Odoo assigns a new one to a duplicate.
    base_url: str = ""  # The parameter `web.base.url`, which may change over time.


class Address(BaseModel):
    """The ODOO_URL and ODOO_DB with which a replica has reached a database."""

    url: str
    configured_database: str | None
    seen_on_day: int  # Days since the epoch.


class KnownDatabase(BaseModel):
    """A database that an instance has pointed to."""

    namespace: str
    fingerprint: DatabaseFingerprint
    addresses: list[Address] = []
    # The URLs that led to another database earlier. What an earlier release stored under them is not this database's.
    reused_urls: list[str] = []

    def has_url(self, url: str) -> bool:
        """Return whether a replica has reached this database by `url`."""
        return url == self.namespace or any(address.url == url for address in self.addresses)

    def matches_fingerprint(self, fingerprint: DatabaseFingerprint, url: str) -> bool:
        """Return whether no value of `fingerprint`, which was read from `url`, indicates another database."""
        pairs = [(self.fingerprint.created_at, fingerprint.created_at), (self.fingerprint.uuid, fingerprint.uuid)]
        if not self.has_url(url):  # A copy that was made in PostgreSQL differs only in this value.
            pairs.append((self.fingerprint.base_url, fingerprint.base_url))
        return all(known == found for known, found in pairs if known and found)


class InstanceEntry(BaseModel):
    """The databases with one name that an instance has pointed to, newest first."""

    databases: list[KnownDatabase] = []

    def find_database(self, fingerprint: DatabaseFingerprint, url: str) -> KnownDatabase | None:
        """Return the newest database that matches `fingerprint`, preferably one that was reached by `url`."""
        matches = (database for database in self.databases if database.matches_fingerprint(fingerprint, url))
        return max(matches, key=lambda database: database.has_url(url), default=None)

    def add_address(self, fingerprint: DatabaseFingerprint, address: Address) -> KnownDatabase:
        """Record that `address` leads to the database with `fingerprint`, and return that database."""
        url = address.url
        is_url_known = any(database.has_url(url) for database in self.databases)
        database = self.find_database(fingerprint, url)
        if database is None:
            namespace = f"{url}#{secrets.token_hex(4)}" if is_url_known else url
            database = KnownDatabase(namespace=namespace, fingerprint=fingerprint)
            self.databases = [database, *self.databases][:MAX_DATABASES]
        if is_url_known and not database.has_url(url):
            database.reused_urls.append(url)
        database.fingerprint = database.fingerprint.model_copy(update=fingerprint.model_dump(exclude_defaults=True))
        database.addresses = _merge_address(database.addresses, address)
        return database


@dataclass(frozen=True)
class InstanceRegistry:
    """The registry of the instance and the database name in `scope`."""

    encrypted_store: EncryptedStore
    scope: Scope

    async def register_database(self, fingerprint: DatabaseFingerprint) -> Scope:
        """Record that this replica reaches the database with `fingerprint`, and return `scope` in its namespace."""
        address = Address(
            url=self.scope.odoo_url,
            configured_database=self.scope.configured_database,
            seen_on_day=int(time.time() // DAY),
        )
        entry = await self._load_entry()
        stored_entry = entry.model_copy(deep=True)
        database = entry.add_address(fingerprint, address)
        if entry == stored_entry:
            return self._build_scope(database)
        locks = LockSet(self.encrypted_store.backend, self.scope)
        try:
            await locks.acquire([self.scope.build_instance_lock_name()])
            entry = await self._load_entry()
            database = entry.add_address(fingerprint, address)
            await self._entries.put(self.scope.build_instance_name(), entry)
        finally:
            await locks.release_all()
        return self._build_scope(database)

    async def find_scope_by_url(self) -> Scope:
        """Return `scope` in the namespace of the newest database that was reached by its URL, without a fingerprint."""
        databases = (await self._load_entry()).databases
        database = next((database for database in databases if database.has_url(self.scope.odoo_url)), None)
        return self._build_scope(database) if database else self.scope

    async def list_address_scopes(self) -> list[Scope]:
        """Return `scope` once for each address by which a replica has reached the database of its namespace."""
        databases = (await self._load_entry()).databases
        return [
            self.scope.with_address(address.url, address.configured_database)
            for database in databases
            for address in database.addresses
            if database.namespace == self.scope.namespace
        ]

    def _build_scope(self, database: KnownDatabase) -> Scope:
        urls = {address.url for address in database.addresses} - {database.namespace, *database.reused_urls}
        return self.scope.with_namespace(database.namespace, tuple(sorted(urls)))

    async def _load_entry(self) -> InstanceEntry:
        try:
            return await self._entries.get(self.scope.build_instance_name()) or InstanceEntry()
        except WrongEncryptionKeyError:  # The entries that it describes are unreadable too, and new ones must work.
            return InstanceEntry()

    @property
    def _entries(self) -> Repository[InstanceEntry]:
        return Repository(self.encrypted_store, "instance", InstanceEntry, REGISTRY_TTL_SECONDS)


def _merge_address(addresses: list[Address], address: Address) -> list[Address]:
    """Return the unexpired `addresses` with `address` added or updated, and without the least recently seen excess."""
    by_settings = {(item.url, item.configured_database): item for item in (*addresses, address)}
    min_day = address.seen_on_day - ADDRESS_TTL_SECONDS // DAY
    current = [item for item in by_settings.values() if item.seen_on_day >= min_day]
    return sorted(current, key=lambda item: item.seen_on_day)[-MAX_ADDRESSES:]
