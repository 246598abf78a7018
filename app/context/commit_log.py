"""The interface through which a call records each persistent request, before it is sent and after its response."""

from typing import TYPE_CHECKING, Protocol

from app.context.undo_log import PendingTransaction
from app.errors import ServiceError

if TYPE_CHECKING:
    from app.context.journal import JournalEntry


class CommitLog(Protocol):
    """The write-ahead log of one call, which the steps of a batch share."""

    @property
    def change_id(self) -> str:
        """The id of the call's undo log, or "" before the first `prepare_request`."""

    def prepare_request(self) -> str:
        """Assign `change_id`, and return the name of the lock that prevents a repetition of this call.

        Raise `CallInterruptedError` if an earlier request of this call has timed out.
        """

    async def record_request(
        self, method: str, entries: list[JournalEntry], pending: PendingTransaction | None
    ) -> None:
        """Store the undo log with `pending`, and log the audit line of the request that calls `method`."""

    async def record_response(self, pending: PendingTransaction | None = None) -> None:
        """Store the undo log after a response, with `pending` if the transaction is not in the log yet."""

    def report_timeout(self, error: ServiceError) -> None:
        """Respond to the client with `error`, while the call continues to wait for Odoo's response."""
