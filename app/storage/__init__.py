"""Persistent state: in SQLite and files for a single host, or in Redis for multiple hosts."""

from app.storage.base import HeldLock, Store, report_store_failure, try_consume_quota
from app.storage.digest import compute_digest
from app.storage.encrypted import EncryptedStore, Repository
from app.storage.local import LocalStore
from app.storage.locks import LockSet
from app.storage.redis import RedisStore
from app.storage.scope import Scope

__all__ = [
    "EncryptedStore",
    "HeldLock",
    "LocalStore",
    "LockSet",
    "RedisStore",
    "Repository",
    "Scope",
    "Store",
    "compute_digest",
    "report_store_failure",
    "try_consume_quota",
]
