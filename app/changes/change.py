"""A change to Odoo as plain data, which can be authorized, displayed and applied."""

import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from itertools import chain
from typing import Protocol, Self

from app import Json
from app.context.journal import JournalEntry
from app.odoo.channels import RpcRequest


@dataclass(frozen=True, slots=True)
class FieldRestriction:
    """A guard result that denies writing `field` under `rule`, unless the role lists `field` in `open_fields`."""

    model: str
    field: str
    rule: str


@dataclass(frozen=True, slots=True)
class CoveredAction:
    """A `target`, as "model:method" or "model:field", that may have the effect of the button in the `ask` `rule`."""

    target: str
    rule: str


@dataclass(frozen=True, slots=True)
class RecordChange:
    """The change to one new record, or the same change to several existing records."""

    model: str
    action: str  # The policy action: "create", "write", "unlink" or a method name.
    ids: list[int] = field(default_factory=list)  # The existing records, which count towards `max_records`.
    before: tuple[Json, ...] = ()  # The raw rows of `ids`.
    after: Json = field(default_factory=dict)  # The raw values to send.
    input_fields: tuple[str, ...] = ()  # The fields in the caller's input, including unchanged fields.
    unchanged_values: Json = field(default_factory=dict)  # The input values that equal the stored values.
    automatic_values: Json = field(default_factory=dict)  # The defaults and computed values that Odoo's form saves.
    form_values: Json = field(default_factory=dict)  # All values that the form displays.
    display_names: dict[str, str | None] = field(default_factory=dict)  # By many2one field name in `after`.
    external_id: str | None = None
    # The relations to records that don't exist yet, as (field label, description) for display.
    deferred_values: tuple[tuple[str, str], ...] = ()
    lines: dict[str, list[RecordChange]] = field(default_factory=dict)  # The lines that `after` creates or updates.
    side_effects: tuple[RecordChange, ...] = ()  # The changes that Odoo makes to other records as a result.
    related_field: str = ""  # For a side effect of writing a related field, the name of that field.
    restrictions: tuple[FieldRestriction, ...] = ()
    approval_reason: str = ""  # Set by a guard if a prompt injection could exploit this otherwise allowed change.
    covered_actions: tuple[CoveredAction, ...] = ()  # Set on a root change, also for its descendants.

    @property
    def values(self) -> Json:
        """All values that are sent to Odoo."""
        return self.automatic_values | self.after

    def get_expected_values(self) -> Json:
        """Return the caller's input values, which Odoo must have stored after the write."""
        return self.unchanged_values | {name: self.after[name] for name in self.input_fields if name in self.after}

    def iter_lines(self) -> Iterator[RecordChange]:
        """Yield the line changes of all fields in `lines`, without recursing into nested lines."""
        return chain.from_iterable(self.lines.values())

    def iter_tree(self) -> Iterator[RecordChange]:
        """Yield this change, then its lines and side effects at any depth."""
        yield self
        for child in (*self.iter_lines(), *self.side_effects):
            yield from child.iter_tree()


class ChangeKind(StrEnum):
    """The purpose of a change, which decides how it is authorized and journaled."""

    STANDARD = auto()
    IMPORT = auto()  # Its size is bounded by the file limits, and not by `max_records_with_approval`.
    UNDO = auto()  # Its size is bounded by the change that it reverts.
    TRANSIENT = auto()  # Rows that Odoo or the service deletes later, such as wizard records.
    DIAGNOSTIC = auto()  # A request that is built to fail, so that Odoo reports the error of each record.


@dataclass(frozen=True, slots=True)
class UndoSize:
    """A number of records, and the size of their values, as the undo limits count them."""

    record_count: int = 0
    byte_count: int = 0

    def __add__(self, other: UndoSize) -> UndoSize:
        return UndoSize(self.record_count + other.record_count, self.byte_count + other.byte_count)


class FullContent(Protocol):
    """The record changes of a change that is too large to hold in memory."""

    def iter_chunks(self) -> AsyncIterator[list[RecordChange]]:
        """Yield the record changes, in the same chunks on every call."""


@dataclass(frozen=True)
class Change:
    """The record changes of one operation on `model`, with the Odoo context for the request."""

    model: str
    record_changes: list[RecordChange]
    context: Json
    request: RpcRequest | None = None  # The method call. If it is None, the values of `record_changes` are saved.
    has_caller_arguments: bool = False
    kind: ChangeKind = ChangeKind.STANDARD
    # Identifies this change to the `ApprovalGate`. Transactions split from the change share this key.
    approval_key: str = field(default_factory=lambda: secrets.token_hex(8))
    # If it is set, `record_changes` is condensed, and serves only the policy checks. The change itself can't be sent.
    full_content: FullContent | None = None
    # The size for the undo limits, if it is known. It is zero for a transaction of a change that has passed them.
    undo_size: UndoSize | None = None

    @property
    def is_persistent(self) -> bool:
        """True if the change writes permanent records."""
        return self.kind not in (ChangeKind.TRANSIENT, ChangeKind.DIAGNOSTIC)

    def build_transaction(self, record_changes: list[RecordChange]) -> Self:
        """Return the part of this authorized change that saves `record_changes`."""
        return replace(self, record_changes=record_changes, full_content=None, undo_size=UndoSize())

    def iter_record_changes(self) -> Iterator[RecordChange]:
        """Yield every record change, lines and side effects included."""
        return chain.from_iterable(record_change.iter_tree() for record_change in self.record_changes)

    def get_side_effects(self) -> list[RecordChange]:
        """Return the side effects on existing records, except side effects on their parent change's own records."""
        return [
            side_effect
            for parent in self.iter_record_changes()
            for side_effect in parent.side_effects
            if side_effect.ids and (side_effect.model, side_effect.ids) != (parent.model, parent.ids)
        ]

    def get_active_ids(self) -> list[int]:
        """Return the ids of the records of `active_model`, on which a button was pressed or a wizard was opened."""
        return list(self.context.get("active_ids") or ())

    def get_existing_records(self) -> set[tuple[str, int]]:
        """Return the (model, id) of every record that is updated or deleted, side effects included."""
        return {
            (record_change.model, record_id)
            for record_change in self.iter_record_changes()
            for record_id in record_change.ids
        }


def group_ids_by_model(items: Iterable[RecordChange | JournalEntry]) -> dict[str, list[int]]:
    """Return the sorted, distinct ids of `items` by model. Models without ids are omitted."""
    ids_by_model: dict[str, set[int]] = defaultdict(set)
    for item in items:
        ids_by_model[item.model].update(item.ids)
    return {model: sorted(ids) for model, ids in ids_by_model.items() if ids}
