"""The summary of the writes that a job has committed to Odoo, across all attempts."""

from typing import Self

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from app import Json
from app.context.job_control import CommitDetails
from app.context.journal import ChangeJournal


class CommitSummary(BaseModel):
    """The commits of a job. The field names are stored, and are keys of results and errors."""

    committed: list[Json] = []  # The `model`, `action` and `ids` of each write that Odoo confirmed.
    # The unconfirmed writes, or True for an entry in storage format 1, which has no such list.
    unknown: list[Json] | bool = []
    steps_done: int = 0  # The number of completed steps of a batch.
    committed_rows: str = ""  # An import's committed rows, such as "2-1001".
    unknown_rows: str = ""  # The rows of an import's unconfirmed transaction.
    change: str = ""  # The id of the undo log. Empty before the first write.

    @property
    def has_writes(self) -> bool:
        """Whether any write was committed, or may have been."""
        return bool(self.committed or self.unknown)

    @property
    def has_unconfirmed_writes(self) -> bool:
        """Whether the outcome of any write is unknown."""
        return bool(self.unknown or self.unknown_rows)

    def with_attempt(self, journal: ChangeJournal, details: CommitDetails) -> Self:
        """Return this summary extended by the `journal` and the `details` of a further attempt."""
        values: Json = {**self.model_dump(), **journal.summarize_commits(), **details}
        values["committed"] = [*self.committed, *values["committed"]]
        if journal.entries:
            values["change"] = journal.change_id
        return self.model_validate(values)

    def to_result(self) -> Json:
        """Return the non-empty fields, for a tool result or for `ServiceError.details`."""
        return {name: value for name, value in self.model_dump().items() if value}

    @model_serializer(mode="wrap")
    def _omit_unset_fields(self, serialize: SerializerFunctionWrapHandler) -> Json:
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}
