"""A connection to one SQLite file, which several processes may share, and which never blocks the event loop."""

import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from app.errors import InvalidSettingError
from app.storage.base import report_store_failure

SCHEMA_VERSION = 1
MIN_SQLITE_VERSION = (3, 35)  # The first version with RETURNING.
BUSY_TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.005


class SqliteDatabase:
    """One SQLite file.

    If `is_durable`, each commit is synced to disk, so transactions run in a worker thread. Otherwise they run on
    the event loop, since switching threads would cost more than the transaction.

    Statements can read the file at `attached_path` under the schema name `attached`.
    """

    def __init__(self, path: Path, *, is_durable: bool, attached_path: Path | None = None) -> None:
        if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
            raise InvalidSettingError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.35 or later. "
                "Use a newer Python, or set MCP_REDIS_URL."
            )
        self._is_durable = is_durable
        self._corruption_error: sqlite3.Error | None = None
        path.touch(mode=0o600)
        self._connection = sqlite3.connect(
            path.as_uri(), uri=True, timeout=BUSY_TIMEOUT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
        )
        if self._connection.execute("PRAGMA user_version").fetchone()[0] > SCHEMA_VERSION:
            self._connection.close()
            raise InvalidSettingError("MCP_DATA_DIR was written by a later release. Upgrade the service.")
        self._connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"FULL" if is_durable else "OFF"};
            CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value, expires REAL NOT NULL);
            CREATE TABLE IF NOT EXISTS lists (place INTEGER PRIMARY KEY, key TEXT, value, expires REAL NOT NULL);
            CREATE INDEX IF NOT EXISTS lists_by_key ON lists (key);
            PRAGMA user_version = {SCHEMA_VERSION};
        """)
        if attached_path:
            # Read-only, so that a write transaction on this file does not also lock `attached_path`.
            self._connection.execute("ATTACH ? AS attached", [f"{attached_path.as_uri()}?mode=ro"])
        self._connection.execute("PRAGMA busy_timeout = 0")
        self._executor = ThreadPoolExecutor(1)

    async def execute_transaction(
        self, sql: str, *, ttl_seconds: float = 0, **parameters: str | bytes | int
    ) -> list[Any]:
        """Execute the statements of `sql` in one transaction, and return the rows of the last statement.

        Besides `parameters`, a statement can use `:now`, and `:expires`, which is `ttl_seconds` later. The transaction
        is retried for up to BUSY_TIMEOUT_SECONDS while another connection has the write lock.
        """

        def execute_statements() -> list[Any]:
            now = time.time()
            bindings = {**parameters, "now": now, "expires": now + ttl_seconds}
            rows = []
            with self._connection:
                for statement in sql.split(";"):
                    rows = self._connection.execute(statement, bindings).fetchall()
            return rows

        loop = asyncio.get_running_loop()
        deadline = loop.time() + BUSY_TIMEOUT_SECONDS
        while True:
            try:
                if self._is_durable:
                    return await loop.run_in_executor(self._executor, execute_statements)
                return execute_statements()
            except sqlite3.Error as error:
                error_name = getattr(error, "sqlite_errorname", "")
                if error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                    self._corruption_error = error
                if not error_name.startswith("SQLITE_BUSY") or loop.time() > deadline:
                    raise report_store_failure(error) from None
            await asyncio.sleep(POLL_SECONDS)

    def raise_if_corrupt(self) -> None:
        """Raise StoreUnavailableError if any transaction has found the file corrupt.

        Corruption is permanent, but only a statement that reads the corrupt page fails.
        """
        if self._corruption_error:
            raise report_store_failure(self._corruption_error)

    def close(self) -> None:
        """Wait for the running transaction, and close the connection."""
        self._executor.shutdown()
        self._connection.close()
