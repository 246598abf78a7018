"""The unvalidated requests that `plan_change` converts into a `Change`."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app import Json
from app.changes.change import ChangeKind, RecordChange
from app.changes.record_input import RecordInput
from app.context.undo_log import Revision
from app.odoo.channels import RpcRequest
from app.schema.fields import Model


class RecordValues(NamedTuple):
    """The caller's unvalidated values for one new record, or for the existing records in `ids`."""

    ids: list[int]  # Empty for a new record.
    raw_values: Any
    external_id: str | None = None


@dataclass(frozen=True)
class SaveIntent:
    """A request to create or write records."""

    model: Model
    records: list[RecordValues]
    kind: ChangeKind = ChangeKind.STANDARD
    use_form: bool = True  # If False, no onchange runs, as in Odoo's external API.
    view_id: int | None = None
    lock_records: bool = True  # If False, planning doesn't lock `records`, so each transaction must lock them.
    before_form: Callable[[list[RecordInput]], Awaitable[None]] | None = None  # May modify the resolved inputs.
    handle_errors: Callable[[list[RecordInput]], None] | None = None  # If None, the first input error is raised.


@dataclass(frozen=True)
class DeleteIntent:
    """A request to delete records."""

    model: Model
    ids: list[int]
    kind: ChangeKind = ChangeKind.STANDARD


@dataclass(frozen=True)
class RestoreIntent:
    """A request to write the `before` values of `revisions` back to their records."""

    model: Model
    revisions: list[Revision]


@dataclass(frozen=True)
class MethodCall:
    """A request to call a method on records, or on the model."""

    model: Model
    method: str
    ids: list[int]  # Empty for a model-level method.
    args: Sequence[Any] = ()
    kwargs: Json = field(default_factory=dict)
    has_caller_arguments: bool = True  # False if the service built `args` and `kwargs`.
    input_fields: Collection[str] | None = None  # For a wizard, the fields that the caller set. None if unknown.
    opened_by: RecordChange | None = None  # For a wizard, the button call that opened it.
    locked_rows: Sequence[Json] = ()  # The rows of `ids`, if this call has already locked and read them.


@dataclass(frozen=True)
class ServerAction:
    """A request to press a button that runs a server action on records."""

    model: Model
    button: str
    ids: list[int]
    action_id: int


@dataclass(frozen=True)
class TransientRequest:
    """An RPC request on the transient rows that the service needs to render a report of `report_model`."""

    report_model: str
    request: RpcRequest


Intent = SaveIntent | DeleteIntent | RestoreIntent | MethodCall | ServerAction | TransientRequest
