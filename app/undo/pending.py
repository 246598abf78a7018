"""Derives, before a request is sent, what an undo can revert if the request's outcome is never recorded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from app import Json
from app.changes.change import Change, RecordChange
from app.changes.record_input import CommandType, apply_commands
from app.context.call_context import CallContext
from app.context.journal import format_ranges
from app.context.undo_log import DocumentStatus, PendingTransaction, Revision, Transaction
from app.rows.snapshots import RecordKey, Snapshot
from app.schema.fields import Field, load_all_fields, load_model

MAX_OLD_VALUES_LENGTH = 20_000


async def build_pending_transaction(ctx: CallContext, change: Change, before: Snapshot) -> PendingTransaction:
    """Return the pending transaction of `change`, whose records have the values `before`.

    An undo accepts both the old and the sent value of a field, so the revisions are valid with either outcome.
    """
    ids = [record_id for record_change in change.record_changes for record_id in record_change.ids]
    if not ids:
        return PendingTransaction(
            caveat=f"A request to create {len(change.record_changes):,} {change.model} records has no recorded "
            "outcome. Their ids are unknown, so an undo can't delete them: look for them in Odoo."
        )
    description = f"A write to {change.model} {format_ranges(ids)} has no recorded outcome."
    models = {change.model, *(model for model, _ in before)}
    predictor = _WritePredictor({model: await load_all_fields(ctx, model) for model in models}, before)
    if not all(map(predictor.is_predictable, change.record_changes)):
        old_values = await _format_old_values(ctx, predictor, change)
        return PendingTransaction(
            caveat=f"{description} Its effects are unknown, so an undo can't revert it. Old values: {old_values}"
        )
    revisions = predictor.build_revisions(change.record_changes)
    statuses = [
        DocumentStatus(model=change.model, id=record_id, values={"state": state})
        for record_id in ids
        if (state := before[change.model, record_id].get("state"))
    ]
    return PendingTransaction(
        caveat=f"{description} An undo restores the fields that it sent, but not what Odoo changed with them.",
        transaction=Transaction(context=change.context, revisions=revisions, bystanders=[], statuses=statuses),
    )


def build_pending_creation(change: Change, ids: list[int]) -> PendingTransaction:
    """Return the pending transaction of the committed `change`, whose new records `ids` are not read back yet.

    As for a bulk create, an undo detects later changes from `write_date`.
    """
    revisions = [Revision(model=change.model, id=record_id, before=None, after={}) for record_id in ids]
    return PendingTransaction(
        caveat=f"The new {change.model} records {format_ranges(ids)} were not read back. An undo deletes them, "
        "but doesn't revert what Odoo changed with them.",
        transaction=Transaction(context=change.context, revisions=revisions, bystanders=[]),
    )


@dataclass(frozen=True)
class _WritePredictor:
    """Derives the stored values after a write from the sent values and the snapshot `before`."""

    fields_by_model: dict[str, dict[str, Field]]
    before: Snapshot

    def is_predictable(self, record_change: RecordChange) -> bool:
        """Return whether `record_change` only sets fields of existing records and lines that are in `before`."""
        names = record_change.after.keys()
        rows = [self.before.get((record_change.model, record_id), {}) for record_id in record_change.ids]
        if not names or not rows or not all(names <= row.keys() for row in rows):
            return False
        fields = self.fields_by_model[record_change.model]
        has_predictable_values = all(_is_value_predictable(fields[name], record_change.after[name]) for name in names)
        return has_predictable_values and all(map(self.is_predictable, record_change.iter_lines()))

    def build_revisions(self, record_changes: list[RecordChange]) -> list[Revision]:
        """Return a revision for each record of `record_changes`, which must all be predictable."""
        return [self._build_revision(item, record_id) for item in record_changes for record_id in item.ids]

    def iter_old_values(self, record_change: RecordChange) -> Iterator[tuple[RecordKey, Json]]:
        """Yield the old values of the fields that `record_change` writes, and of the lines that it removes."""
        for record_id in record_change.ids:
            key = (record_change.model, record_id)
            row = self.before.get(key, {})
            old_values = {name: row[name] for name in record_change.after if name in row}
            yield key, old_values
            for name, old_value in old_values.items():
                yield from self._iter_removed_lines(self.fields_by_model[key[0]][name], record_change, old_value)
        for line_change in record_change.iter_lines():
            yield from self.iter_old_values(line_change)

    def _iter_removed_lines(
        self, field: Field, record_change: RecordChange, old_value: Any
    ) -> Iterator[tuple[RecordKey, Json]]:
        if field.type == "one2many":
            for line_id in sorted(
                set(old_value) - set(apply_commands(record_change.after[field.name] or [], old_value))
            ):
                row = self.before.get((field.relation, line_id), {})
                yield (field.relation, line_id), {name: value for name, value in row.items() if value}

    def _build_revision(self, record_change: RecordChange, record_id: int) -> Revision:
        fields, row = self.fields_by_model[record_change.model], self.before[record_change.model, record_id]
        after = {name: _predict_value(fields[name], value, row[name]) for name, value in record_change.after.items()}
        lines = {name: self.build_revisions(changes) for name, changes in record_change.lines.items() if changes}
        before = {name: row[name] for name in after}
        return Revision(model=record_change.model, id=record_id, before=before, after=after, lines=lines)


async def _format_old_values(ctx: CallContext, predictor: _WritePredictor, change: Change) -> str:
    """Return as JSON the old values that `change` overwrites and the policy shows, except those of binary fields."""
    old_values: dict[str, Json] = {}
    for record_change in change.record_changes:
        for (model, record_id), row in predictor.iter_old_values(record_change):
            if row and ctx.policy.is_action_allowed(model, "read"):
                fields = (await load_model(ctx, model)).fields
                names = [name for name in row if name in fields and fields[name].type != "binary"]
                old_values[f"{model} {record_id}"] = {name: row[name] for name in names}
    text = orjson.dumps(old_values).decode()
    return text if len(text) <= MAX_OLD_VALUES_LENGTH else f"{text[:MAX_OLD_VALUES_LENGTH]}… (truncated)"


def _is_value_predictable(field: Field, sent_value: Any) -> bool:
    if field.type == "one2many":
        return bool(sent_value) and all(command[0] == CommandType.UPDATE for command in sent_value)
    return field.type != "properties"


def _predict_value(field: Field, sent_value: Any, old_value: Any) -> Any:
    if field.type == "many2many":
        return sorted(apply_commands(sent_value or [], old_value))
    return old_value if field.type == "one2many" else sent_value
