"""Builds the store keys, entry names and lock names that depend on an Odoo instance, a caller or a user.

Replicas of different releases share one store, so no format in this module may change without a migration. For that
reason the Odoo instance has four formats: in `owner`, in lock keys, in approval names and in OAuth token names.

A key is passed to the `Store` unchanged. `Repository` hashes an entry name and prefixes the digest with `kind`.
`LockSet` converts a lock name to a key with `build_lock_key`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from app.storage.digest import compute_digest
from app.storage.encrypted import EntryName

TOTAL_FILE_QUOTA_KEY = "quota"
DEFAULT_INSTANCE_ID = "default"  # The instance that the ODOO_ variables define.


@dataclass(frozen=True)
class Scope:
    """An Odoo instance, narrowed by `with_database`, `with_namespace` and `with_caller` as a call resolves them."""

    odoo_url: str
    configured_database: str | None = None  # ODOO_DB, which is optional.
    instance_id: str = DEFAULT_INSTANCE_ID
    _database: str | None = None
    _namespace: str | None = None
    _legacy_urls: tuple[str, ...] = ()  # Further URLs of this database, under which an earlier release stores entries.
    _principal: str | None = None  # The caller's name and the user's id.

    def with_database(self, database: str) -> Self:
        """Return this scope with the name of the database in use, which Odoo supplies if ODOO_DB is not set."""
        return replace(self, _database=database)

    def with_namespace(self, namespace: str, legacy_urls: tuple[str, ...]) -> Self:
        """Return this scope in the `namespace` that the `InstanceRegistry` has for the database."""
        return replace(self, _namespace=namespace, _legacy_urls=legacy_urls)

    def with_address(self, odoo_url: str, configured_database: str | None) -> Self:
        """Return the scope of a replica that reaches the same database with other settings."""
        return replace(self, odoo_url=odoo_url, configured_database=configured_database, _namespace=self.namespace)

    def with_caller(self, caller_name: str, user_id: int) -> Self:
        """Return the scope of the caller `caller_name` acting as the Odoo user `user_id`."""
        return replace(self, _principal=f"{caller_name}\n{user_id}")

    def with_owner(self, owner: str) -> Self:
        """Return the scope of an `owner` that was read from a stored entry."""
        url, database, principal = owner.split("\n", 2)
        return replace(self, _namespace=self._namespace or url, _database=database, _principal=principal)

    def includes_owner(self, owner: str) -> bool:
        """Return whether `owner`, which was read from a stored entry, is a user of this scope's database."""
        url, database, _ = owner.split("\n", 2)
        return url in (self.namespace, *self._legacy_urls) and database == self._database

    def build_legacy_scopes(self) -> list[Self]:
        """Return the scopes that release 2.0.0 uses on the replicas whose URL differs from `namespace`."""
        return [self.with_namespace(url, ()) for url in self._legacy_urls]

    @property
    def namespace(self) -> str:
        """The string that identifies the instance in `owner`, which is the same on all replicas."""
        return self._namespace or self.odoo_url

    @property
    def owner(self) -> str:
        """The owner of jobs, undo logs and feed cursors: one caller, acting as one user of one database."""
        principal = _require_value(self._principal, "owner")
        return f"{self.namespace}\n{_require_value(self._database, 'database')}\n{principal}"

    # Entry names.

    def build_instance_name(self) -> str:
        """Return the name of the `InstanceRegistry` entry."""
        return f"{self.instance_id}\n{_require_value(self._database, 'database')}"

    def build_entry_name(self, entry_id: str) -> EntryName:
        """Return the name of an entry that belongs to `owner`: a job, a request hash, an undo log or a feed cursor."""
        name, *legacy_names = (f"{scope.owner}\n{entry_id}" for scope in (self, *self.build_legacy_scopes()))
        return EntryName(name, tuple(legacy_names))

    def build_attempt_name(self, job_id: str, started_at: float) -> EntryName:
        """Return the name of an entry about the attempt of `job_id` that began at `started_at`."""
        return self.build_entry_name(f"{job_id}\n{started_at}")

    def build_operation_name(self, model: str, action: str) -> str:
        """Return the name of the list of the owner's email samples for `action` on `model`."""
        return f"{self.owner}\n{model}\n{action}"

    @staticmethod
    def build_wizard_name(caller_name: str, token: str) -> str:
        """Return the name of a caller's open wizard with this `token`."""
        return f"{caller_name}\n{token}"

    def build_approval_name(self, token: str) -> str:
        """Return the name of the approval request with this `token`. The name depends on this replica's settings."""
        return f"{self._configured_instance}\n{token}"

    @staticmethod
    def build_approver_session_name(token: str, proof: str) -> str:
        """Return the name of an approver's session `proof`, which is valid only for the approval request `token`."""
        return f"{token}\n{proof}"

    def build_oauth_token_name(self, base_url: str, token: str) -> str:
        """Return the name of an access or refresh `token`, valid only for the service at `base_url` and this Odoo."""
        return f"{base_url}\n{self._configured_instance}\n{token}"

    # Counter keys.

    def build_undo_quota_key(self) -> str:
        """Return the key that counts the bytes of the owner's undo logs."""
        return f"undo:{compute_digest(self.owner)}"

    def build_approval_quota_key(self) -> str:
        """Return the key that counts the bytes of the owner's approval requests."""
        return f"approvals:{compute_digest(self.owner)}"

    def build_hourly_total_prefix(self) -> str:
        """Return the prefix of the keys that count the owner's deleted records and external emails."""
        return f"hourly:{compute_digest(self.owner)}"

    @staticmethod
    def build_file_quota_key(caller_name: str) -> str:
        """Return the key that counts the bytes of a caller's files, across all Odoo instances."""
        return f"quota:{compute_digest(caller_name)}"

    @staticmethod
    def build_rate_limit_key(subject: str) -> str:
        """Return the key that counts the requests of `subject`: a caller, a login or a client address."""
        return f"rate:{compute_digest(subject)}"

    def build_message_claim_key(self, message_id: int) -> str:
        """Return the key that counts the calls, of any caller, that claimed to have caused the message `message_id`."""
        database = f"{self.namespace}\n{_require_value(self._database, 'database')}"
        return f"claim:{compute_digest(database)}:{message_id}"

    # Lock names.

    def build_lock_key(self, lock_name: str) -> str:
        """Return the store key of the lock `lock_name`."""
        return self._lock_prefix + lock_name

    def build_instance_lock_name(self) -> str:
        """Return the name of the lock that serializes updates of the `InstanceRegistry` entry."""
        return f"instance:{compute_digest(self.instance_id)}"

    @staticmethod
    def build_record_lock_name(model: str, record_id: int) -> str:
        """Return the name of the lock that serializes changes to one record."""
        return f"{model}:{record_id}"

    @staticmethod
    def build_import_lock_name(model: str) -> str:
        """Return the name of the lock that serializes imports by key into `model`."""
        return f"{model}:import"

    @staticmethod
    def build_undo_lock_name(change_id: str) -> str:
        """Return the name of the lock that is held while the log of `change_id` is written or undone."""
        return f"change:{compute_digest(change_id)}"

    @staticmethod
    def build_wizard_lock_name(token: str) -> str:
        """Return the name of the lock that serializes the calls that use the wizard `token`."""
        return f"wizard:{compute_digest(token)}"

    @staticmethod
    def build_request_lock_name(digest: str) -> str:
        """Return the name of the lock that serializes the writes of calls, or of creates, whose input has `digest`."""
        return f"request:{digest}"

    @staticmethod
    def is_entry_lock_name(name: str) -> bool:
        """Return whether the lock `name` protects a job or an undo log, rather than data in Odoo."""
        return name.startswith(("job:", "change:"))

    def build_job_lock_name(self, job_id: str) -> str:
        """Return the name of the lock that is held while the owner's job `job_id` runs or is updated."""
        return f"job:{compute_digest(self.build_entry_name(job_id).current)}"

    def build_deduplication_lock_name(self, request_hash: str) -> str:
        """Return the name of the lock that serializes the registration of the owner's identical calls."""
        return f"like:{compute_digest(self.owner + request_hash)}"

    @property
    def _configured_instance(self) -> str:
        # Unlike `owner`, this value needs no request to Odoo. Without ODOO_DB, the value ends in "None".
        return f"{self.odoo_url} {self.configured_database}"

    @cached_property
    def _lock_prefix(self) -> str:
        # Replicas may reach one Odoo by different URLs, so only the database name is used.
        return f"turn:{compute_digest(_require_value(self._database, 'database'))[:16]}:"


def _require_value(value: str | None, name: str) -> str:
    if value is None:
        raise ValueError(f"This scope has no {name}.")
    return value
