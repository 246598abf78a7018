"""Base classes for tool results."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from app import Json

TRAILING_FIELDS = ("next_offset", "change", "not_stored", "note")


class Result(BaseModel):
    """The fields that every tool result has. Field docstrings are published in the tool reference."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    has_change_id: ClassVar[bool] = True
    # The names of the fields that hold a list, or a list per model, and may be truncated.
    truncatable_fields: ClassVar[tuple[str, ...]] = ()

    for_view: Json = Field({}, exclude=True)  # Data for the client's UI view, which is not sent to the LLM.
    is_partial: bool = Field(False, exclude=True)  # True if the result omits some of the matching records.
    change: str = ""
    """If Odoo was changed, the id to give to odoo_undo"""
    mail: list[Any] = []
    """The messages that the change caused"""
    not_stored: list[Any] = []
    """Each given value that Odoo did not keep"""
    note: str = ""
    """Anything else that the caller should know"""

    @property
    def record_ids(self) -> list[int]:
        """The ids of the records read, for the audit log. `ChangeJournal` holds the ids of changed records."""
        return []

    def get_records_by_model(self) -> dict[str, list[int]]:
        """Return the result's record ids by model, if their model differs from the call's `model` argument."""
        return {}

    def add_note(self, note: str) -> None:
        """Append `note` to the result's note."""
        self.note = f"{self.note} {note}".strip()

    def to_dict(self) -> Json:
        """Return the fields to serialize, without empty defaults, and with `TRAILING_FIELDS` last."""
        fields = type(self).model_fields
        values = {
            name: value
            for name, value in self
            if not fields[name].exclude and (value or fields[name].is_required() or value != fields[name].default)
        }
        return dict(sorted(values.items(), key=lambda item: item[0] in TRAILING_FIELDS))


class PagedResult(Result):
    """A result whose list field `list_name` may be truncated at any item, and continued from `next_offset`."""

    list_name: ClassVar[str]

    offset: int = Field(0, exclude=True)
    next_offset: int | None = None
    """If there are more, the `offset` at which they start"""
