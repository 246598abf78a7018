"""The undo log, which stores the raw values of each record before and after a call."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain

from pydantic import BaseModel, Field

from app import Json
from app.utils.units import MIB

MAX_UNDO_LOG_BYTES = 8 * MIB
DAILY_UNDO_QUOTA_BYTES = 64 * MIB
# Creating at least this many records takes no snapshot. Later changes are detected from `write_date` instead.
BULK_CREATE_THRESHOLD = 500


class Revision(BaseModel):
    """The change to one record. For an updated record, `before` and `after` hold only the fields that changed."""

    model: str
    id: int
    before: Json | None  # None if the record was created.
    after: Json | None  # None if the record is a line that was deleted.
    computed: list[str] = Field(default_factory=list)  # The names of the fields that Odoo recomputes.
    lines: dict[str, list[Revision]] = Field(default_factory=dict)

    def iter_tree(self) -> Iterator[Revision]:
        """Yield this revision, then recursively the revisions in `lines`."""
        yield self
        for line in chain.from_iterable(self.lines.values()):
            yield from line.iter_tree()


class DocumentStatus(BaseModel):
    """The values of a document's status fields, such as `state`, after a change to the document or to its lines."""

    model: str
    id: int
    values: Json


class Transaction(BaseModel):
    """The revisions of one Odoo transaction, with the Odoo `context` of the request."""

    context: Json
    revisions: list[Revision]  # The revisions of the target records, which all have the same model.
    bystanders: list[Revision]  # The revisions of the records that Odoo may change as a side effect.
    statuses: list[DocumentStatus] = Field(default_factory=list)  # Empty in the logs of releases up to 2.0.0.

    def get_all_revisions(self) -> list[Revision]:
        """Return `revisions` and `bystanders`, including their nested line revisions."""
        return [revision for root in (*self.revisions, *self.bystanders) for revision in root.iter_tree()]


class PendingTransaction(BaseModel):
    """What an undo can know about a request that is about to be sent, if its outcome is never recorded."""

    caveat: str  # The description of the request, and of what an undo can't revert.
    transaction: Transaction | None = None  # The revisions that are valid whether or not Odoo commits the request.


class UndoLog(BaseModel):
    """The transactions of one call, in the order in which they were committed."""

    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    transactions: list[Transaction] = Field(default_factory=list)
    size: int = 0  # The size of `transactions` as JSON, in bytes.
    planned_size: int = 0  # The size of `transactions` as the undo limits measure it, from their plans.
    obstacle: str = ""  # The reason why the call is irreversible, or "" if it can be undone.
    caveat: str = ""  # Set if the outcome of a transaction is unknown.

    def get_all_revisions(self) -> list[Revision]:
        """Return the revisions of all `transactions`, including bystanders and lines."""
        return [revision for transaction in self.transactions for revision in transaction.get_all_revisions()]

    def add_transaction(self, transaction: Transaction) -> None:
        """Append `transaction`, and add its size to `size`."""
        self.transactions.append(transaction)
        self.size += len(transaction.model_dump_json())

    def add_unconfirmed_transaction(self, pending: PendingTransaction) -> None:
        """Add the caveat and any revisions of `pending`. A log that has nothing to revert becomes irreversible."""
        self.caveat = f"{self.caveat} {pending.caveat}".strip()
        if pending.transaction:
            self.add_transaction(pending.transaction)
        elif not self.transactions:
            self.mark_irreversible(self.caveat)

    def mark_irreversible(self, reason: str) -> None:
        """Discard `transactions`, and set `obstacle` to `reason` unless `obstacle` is already set."""
        self.obstacle = self.obstacle or reason
        self.transactions, self.size, self.planned_size = [], 0, 0
