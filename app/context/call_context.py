"""The immutable context of one call: its Odoo connection, caller, user and timezone."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from enum import Enum, auto
from typing import Self
from zoneinfo import ZoneInfo

from app import Json
from app.caller import Caller
from app.context.notes import Notes
from app.odoo import Connection
from app.policy import Policy
from app.policy.rules import add_resolved_rules
from app.policy.syntax import ResolvedRule
from app.utils.admission import MemoryReservation
from app.utils.cache import Cache
from app.utils.units import HOUR

CALL_CACHE_SIZE = 2000
ENGLISH = "en_US"

ProgressCallback = Callable[[int, int], Awaitable[None]]


class InputSource(Enum):
    """The origin of input values, which determines the parsing of values such as a datetime without an offset."""

    TOOL = auto()
    ODOO_API = auto()
    FILE = auto()


@dataclass(frozen=True)
class User:
    """The Odoo user that a call acts as."""

    id: int
    name: str
    login: str
    contact_id: int
    has_email: bool
    lang: str
    tz: str
    company_ids: list[int]  # The default company is first.
    group_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class CallContext:
    """The context of a read operation. A write operation takes a `WriteContext`, which adds a unit of work."""

    odoo: Connection
    caller: Caller
    user: User
    timezone: ZoneInfo
    memory: MemoryReservation
    input_source: InputSource = InputSource.TOOL
    notes: Notes = field(default_factory=Notes)
    cache: Cache = field(default_factory=lambda: Cache(CALL_CACHE_SIZE, HOUR))  # Discarded when the call ends.
    resolved_rules: set[ResolvedRule] = field(default_factory=set)  # The methods that the role's label rules name.
    loaded_models: set[str] = field(default_factory=set)  # The models whose data the call's result may contain.

    @property
    def policy(self) -> Policy:
        """The policy of the caller's role, with `resolved_rules` added."""
        policy = self.caller.policy
        return add_resolved_rules(policy, frozenset(self.resolved_rules)) if self.resolved_rules else policy

    @property
    def company_ids(self) -> list[int]:
        """The company ids in the Odoo context, with the active company first."""
        ids: list[int] = self.odoo.context.get("allowed_company_ids", self.user.company_ids)
        return ids

    def get_today(self) -> date:
        """Return the current date in the call's timezone."""
        return datetime.now(self.timezone).date()

    def with_input_source(self, source: InputSource) -> Self:
        """Return a copy that parses input values as coming from `source`."""
        return replace(self, input_source=source)

    def to_english(self) -> Self | None:
        """Return a copy with `lang` en_US, or None if `lang` is en_US already. Odoo accepts en_US even if inactive."""
        is_english = self.odoo.context.get("lang", ENGLISH) == ENGLISH
        return None if is_english else replace(self, odoo=self.odoo.with_context(lang=ENGLISH))

    def with_bulk_priority(self) -> Self:
        """Return a copy whose requests count against the concurrency limit for bulk work."""
        return replace(self, odoo=replace(self.odoo, is_bulk=True))

    def with_odoo_context(self, context: Json) -> Self:
        """Return a copy with the trusted `context` merged in. `context` can't override `policy.companies`."""
        overrides = {"allowed_company_ids": self.company_ids} if self.policy.companies else {}
        return replace(self, odoo=self.odoo.with_context(context, **overrides))
