"""Formats records and values as the text of the approval page.

The text is an input of `ApprovalSummary.fingerprint`, so changing the wording invalidates pending approvals.
The `details` of a record and the `notes` of a section are not, so additions to the page belong there.
"""

import base64
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import orjson
import pydantic
from pydantic import BaseModel

from app import Json
from app.approvals.visible_text import convert_html_to_text, has_hidden_markup, reveal_characters
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, ForbiddenError, NotFoundError
from app.model_rules import get_model_rules
from app.model_rules.conventions import IDENTIFYING_FIELDS
from app.rows.link_tokens import redact_tokens
from app.rows.row_filter import get_row_reader, get_unfiltered_row_reader
from app.rows.snapshots import SNAPSHOT_BATCH_SIZE, RecordKey
from app.schema.fields import Field, get_relation_ids, load_all_fields, load_model
from app.utils.concurrency import iter_chunks
from app.values.conversion import convert_from_odoo

ATTACHMENT_MODEL = "ir.attachment"
MAX_DISPLAYED_FILE_LENGTH = 100_000  # In base64 characters. For a larger file, only the size is displayed.

type Owner = RecordKey | str | None  # A line's parent record, or a description if the parent is not created yet.


class DisplayValue(BaseModel):
    """A formatted field value. It is persisted as part of an `ApprovalRequest`."""

    label: str
    before: str | None = None  # None for a new record.
    after: str
    is_time: bool = False

    def format_line(self) -> str:
        """Return the label and the values as one text."""
        before = "" if self.before is None else f"{self.before or 'empty'} → "
        return reveal_characters(f"{self.label}: {before}{self.after or 'empty'}")


class DisplayRecord(BaseModel):
    """A formatted record. It is persisted as part of an `ApprovalRequest`."""

    name: str
    values: list[DisplayValue]
    details: list[DisplayValue] = []  # Displayed after `values`, such as the source of an HTML value.


class RawValue(NamedTuple):
    """One field value before formatting."""

    field: Field
    before: Any  # None for a new record.
    after: Any


class RawRecord(NamedTuple):
    """One record before formatting."""

    record_id: int  # 0 for a new record.
    owner: Owner
    values: list[RawValue | DisplayValue]
    details: Sequence[RawValue | DisplayValue] = ()

    def select_fields(self, names: Container[str]) -> Self:
        """Return a copy without the values of the fields that are not in `names`."""

        def is_selected(value: RawValue | DisplayValue) -> bool:
            return isinstance(value, DisplayValue) or value.field.container in names

        return self._replace(
            values=list(filter(is_selected, self.values)), details=list(filter(is_selected, self.details))
        )

    def iter_record_keys(self, model: str) -> Iterator[RecordKey]:
        """Yield the keys of the records whose display names are needed to format this record of `model`."""
        if self.record_id:
            yield model, self.record_id
        if isinstance(self.owner, tuple):
            yield self.owner
        for value in (*self.values, *self.details):
            if isinstance(value, RawValue) and value.field.relation:
                field, before, after = value
                for record_id in (*get_relation_ids(before, field), *get_relation_ids(after, field)):
                    yield field.relation, record_id


class RecordFormatter:
    """Formats `RawRecord` objects. First call `load_names` with the key of every referenced record.

    An approver sees everything. With `is_for_caller`, the records and fields that the policy hides are omitted.
    """

    def __init__(self, ctx: CallContext, *, is_for_caller: bool = False) -> None:
        self._ctx = ctx
        self._is_for_caller = is_for_caller
        self._names: dict[RecordKey, str] = {}
        self._identifying_values: dict[RecordKey, list[DisplayValue]] = {}

    async def load_names(self, keys: Iterable[RecordKey]) -> None:
        """Read the display names for `keys` in bulk. An unreadable record is displayed by id."""
        ids_by_model: dict[str, set[int]] = defaultdict(set)
        for model, record_id in keys:
            ids_by_model[model].add(record_id)
        for model, ids in ids_by_model.items():
            await self._load_model_names(model, sorted(ids))

    async def format_resolved_names(self, records: set[tuple[str, RecordKey]]) -> list[DisplayValue]:
        """Return a value for each (name, record) of `records`, which states the record that the name identifies."""
        await self.load_names(key for _, key in records)
        return [DisplayValue(label=f"“{name}” is", after=self.format_name(key)) for name, key in sorted(records)]

    async def format_records(self, model: str, records: list[RawRecord]) -> list[DisplayRecord]:
        """Return `records`, which belong to `model`, with their names and values formatted as text."""
        if self._is_for_caller:
            fields = await self._load_visible_fields(model)
            records = [
                record.select_fields(fields if not record.record_id or (model, record.record_id) in self._names else ())
                for record in records
            ]
        return [self._format_record(model, record) for record in records]

    def _format_record(self, model: str, record: RawRecord) -> DisplayRecord:
        name = self.format_name((model, record.record_id)) if record.record_id else ""
        owner_name = self.format_name(record.owner) if isinstance(record.owner, tuple) else record.owner
        if owner_name:
            name = f"{name} (of {owner_name})" if name else f"For {owner_name}"
        sources = map(_format_source, (*record.values, *record.details))
        details = [*map(self._format_change, record.details), *filter(None, sources)]
        if not record.values:
            details += self._identifying_values.get((model, record.record_id), [])
        return DisplayRecord(name=name, values=list(map(self._format_change, record.values)), details=details)

    def format_value(self, field: Field, value: Any) -> str:
        """Return the raw `value` of `field` as text."""
        if field.relation:
            ids = get_relation_ids(value, field)
            return "\n".join(self.format_name((field.relation, record_id)) for record_id in ids)
        if field.type == "html":
            return convert_html_to_text(value or "")
        if field.type == "boolean":
            return "Yes" if value else "No"
        if field.type == "monetary":
            return _format_amount(value)
        return self._format_scalar(field, value)

    async def _load_visible_fields(self, model: str) -> dict[str, Field]:
        if not self._is_for_caller:
            return await load_all_fields(self._ctx, model)
        with suppress(ForbiddenError):
            return (await load_model(self._ctx, model)).fields
        return {}

    async def _load_model_names(self, model: str, ids: list[int]) -> None:
        fields = await self._load_visible_fields(model)
        if self._is_for_caller and "display_name" not in fields:
            return
        detail_fields = [fields[name] for name in IDENTIFYING_FIELDS if name in fields and fields[name].stored]
        model_fields = [fields[name] for name in get_model_rules(model).identifying_fields if name in fields]
        field_names = ["display_name", *(field.name for field in (*detail_fields, *model_fields))]
        with suppress(AccessDeniedError, NotFoundError):
            for chunk in iter_chunks(ids, SNAPSHOT_BATCH_SIZE):
                for row in await self._fetch_rows(model, chunk, field_names):
                    self._names[model, row["id"]] = self._build_name(row, detail_fields)
                    self._identifying_values[model, row["id"]] = self._format_row_values(row, model_fields)

    async def _fetch_rows(self, model: str, ids: list[int], field_names: list[str]) -> list[Json]:
        get_reader = get_row_reader if self._is_for_caller else get_unfiltered_row_reader
        reader = get_reader(self._ctx, model, active_test=False)
        if model == ATTACHMENT_MODEL:  # `search_read` doesn't return the attachments of a wizard.
            return await reader.read_rows(ids, field_names)
        # `read` would fail for all of `ids` if the user lacks access to any of them.
        return await reader.search_read([["id", "in", ids]], field_names)

    def _build_name(self, row: Json, detail_fields: list[Field]) -> str:
        name = str(row["display_name"] or f"No. {row['id']}")
        details = (value.after for value in self._format_row_values(row, detail_fields))
        return " · ".join([name, *(detail for detail in details if detail and detail != name)])

    def _format_row_values(self, row: Json, fields: list[Field]) -> list[DisplayValue]:
        """Return the non-empty values of the scalar and many2one `fields` in `row`."""
        return [
            DisplayValue(label=field.label, after=value[1] if field.relation else self.format_value(field, value))
            for field in fields
            if (value := row[field.name])
        ]

    def format_name(self, key: RecordKey) -> str:
        """Return the display name and the id of the record `key`."""
        model, record_id = key
        name = self._names.get(key, "A record")
        # An attachment's id is omitted, because a wizard creates its attachments again each time it opens.
        return name if model == ATTACHMENT_MODEL else f"{name} (#{record_id})"

    def _format_change(self, value: RawValue | DisplayValue) -> DisplayValue:
        if isinstance(value, DisplayValue):
            return value
        field, before, after = value
        return DisplayValue(
            label=field.label,
            before=None if before is None else self.format_value(field, before),
            after=self.format_value(field, after),
            is_time=field.type == "datetime",
        )

    def _format_scalar(self, field: Field, value: Any) -> str:
        if field.is_multivalued:
            return ", ".join(field.selection.get(key, key) for key in value or ())
        value = field.selection.get(value, value) if field.selection else convert_from_odoo(self._ctx, field, value)
        return "" if value is None or value is False else str(value)


def format_argument(label: str, value: Any) -> DisplayValue:
    """Return an unconverted `value` for display: a string unchanged, and any other value as JSON."""
    return DisplayValue(label=label, after=value if isinstance(value, str) else orjson.dumps(value).decode())


def _format_source(value: RawValue | DisplayValue) -> DisplayValue | None:
    """Return the source of `value` if its formatted text omits a part of it: an HTML value, or a small text file."""
    if isinstance(value, RawValue) and value.field.type == "html":
        return _format_html_source(*value)
    if isinstance(value, RawValue) and value.field.type == "binary" and (text := _decode_text_file(value.after)):
        return DisplayValue(label=f"{value.field.label} (source)", after=redact_tokens(text))
    return None


def _format_html_source(field: Field, before: Any, after: Any) -> DisplayValue | None:
    old, new = before or "", after or ""
    has_same_text = old != new and convert_html_to_text(old) == convert_html_to_text(new)
    if not (has_same_text or has_hidden_markup(old) or has_hidden_markup(new)):
        return None
    old_source = None if before is None else redact_tokens(old)
    return DisplayValue(label=f"{field.label} (source)", before=old_source, after=redact_tokens(new))


def _decode_text_file(content: Any) -> str:
    """Return the text of the base64 `content`, or "" if it is not UTF-8 or exceeds `MAX_DISPLAYED_FILE_LENGTH`."""
    if isinstance(content, str) and len(content) <= MAX_DISPLAYED_FILE_LENGTH:
        with suppress(ValueError):
            return base64.b64decode(content, validate=True).decode()
    return ""


def _format_amount(amount: Any) -> str:
    """Format `amount` with two decimal places, or unrounded if `amount` has more decimal places."""
    return f"{amount or 0:,.2f}" if round(amount or 0, 2) == amount else str(amount or 0)


class RecordListing(BaseModel):
    """All records of a section whose `items` are only the first few. It is persisted in an `ApprovalRequest`."""

    record_count: int = 0
    fields: list[tuple[DisplayValue, int]] = []  # The result of `summarize_fields` for all records.
    chunk_count: int = 0
    # The compressed records. `ApprovalRepository` stores each chunk as a separate entry.
    chunks: list[bytes] = pydantic.Field([], exclude=True)


class ApprovalSection(BaseModel):
    """An approval page section for one model and one action. It is persisted as part of an `ApprovalRequest`."""

    verb: str
    kind: str  # The model's label.
    items: list[DisplayRecord]
    step: int = 0  # The 1-based index of the section's batch step, or 0 outside a batch.
    listing: RecordListing | None = None
    notes: list[str] = []
    built_at: float | None = None  # A Unix timestamp. None in a section that release 2.0.0 stored.

    @property
    def record_count(self) -> int:
        """The number of records, including those that only `listing` holds."""
        return self.listing.record_count if self.listing else len(self.items)

    @classmethod
    def from_records(cls, verb: str, kind: str, records: list[DisplayRecord]) -> Self:
        """Return a section of `records`, with the current time as `built_at`."""
        return cls(verb=verb, kind=kind, items=records, built_at=time.time())

    @property
    def title(self) -> str:
        """The heading, with the step number, the verb, the record count and the model's label."""
        count = f"{self.record_count:,} × " if self.record_count > 1 else ""
        step = f"Step {self.step}. " if self.step else ""
        return f"{step}{self.verb}: {count}{self.kind}" if self.kind else step + self.verb

    def summarize_fields(self) -> list[tuple[DisplayValue, int]]:
        """Return (value, record count) for each changed field. Values that differ by record become "(various)"."""
        if self.listing:
            return self.listing.fields
        values_by_label = defaultdict(list)
        for record in self.items:
            for value in (*record.values, *record.details):
                values_by_label[value.label].append(value)
        return [(merge_display_values(label, values), len(values)) for label, values in values_by_label.items()]


def build_arguments_section(arguments: list[DisplayValue]) -> ApprovalSection:
    """Return the section that lists `arguments`, which belong to no record."""
    return ApprovalSection.from_records("With", "", [DisplayRecord(name="", values=arguments)])


def build_follow_up_sections(arguments: Json) -> list[ApprovalSection]:
    """Return a list with the section for a plan's follow-up `arguments`, or an empty list if there are none."""
    return [build_arguments_section([format_argument(*item) for item in arguments.items()])] if arguments else []


def merge_display_values(label: str, values: list[DisplayValue]) -> DisplayValue:
    """Return one value for all of `values`, with "(various)" in place of a text that differs between them."""
    before = _get_common_text({value.before for value in values})
    return DisplayValue(label=label, before=before, after=_get_common_text({value.after for value in values}))


def _get_common_text[T](texts: set[T]) -> T | str:
    return texts.pop() if len(texts) == 1 else "(various)"
