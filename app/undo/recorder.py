"""Takes snapshots before and after a change, and adds their difference to the call's undo log."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from app.changes.change import Change
from app.changes.guards.contacts import get_mirrored_contact_fields, get_parent_sync_fields
from app.changes.undo_size import measure_record_changes
from app.context.call_context import CallContext
from app.context.undo_log import BULK_CREATE_THRESHOLD, DocumentStatus, PendingTransaction, Revision, Transaction
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError, ServiceError
from app.model_rules import IRREVERSIBLE_WRITES, get_model_rules
from app.odoo.metadata import has_model_access
from app.policy.rules import matches_any_glob
from app.rows.snapshots import RecordKey, Snapshot, take_snapshot
from app.schema.fields import Field, get_relation_ids, load_model
from app.undo.pending import build_pending_creation, build_pending_transaction
from app.undo.scope import SnapshotScope, build_snapshot_scope, get_line_ids
from app.undo.statuses import load_status_fields, read_statuses


@dataclass
class UndoRecorder:
    """Records one transaction. Call `start_recording` before the request, and `finish_recording` after the commit."""

    ctx: WriteContext
    change: Change
    scope: SnapshotScope
    side_effect_ids: dict[str, set[int]]  # By model, the other records that Odoo may write.
    before: Snapshot = field(default_factory=dict)
    after: Snapshot = field(default_factory=dict)
    side_effect_revisions: list[Revision] = field(default_factory=list)
    statuses: list[DocumentStatus] = field(default_factory=list)
    unrecoverable_source: str = ""  # The model or field of a deleted record that can't be recreated.

    @classmethod
    async def start_recording(cls, ctx: WriteContext, change: Change) -> Self | None:
        """Return a recorder that holds the snapshot before `change`, or None if the call can't be undone."""
        undo_log = ctx.work.journal.undo_log
        if undo_log.obstacle or not change.is_persistent:
            return None
        if reason := _find_irreversible_reason(ctx, change):
            if change.record_changes[0].action in ("create", "write"):  # The caller expects to undo these actions.
                ctx.mark_irreversible(reason)
            else:
                undo_log.mark_irreversible(reason)
            return None
        ctx = ctx.with_odoo_context(change.context)
        ids = [record_id for record_change in change.record_changes for record_id in record_change.ids]
        try:
            scope = await build_snapshot_scope(ctx, change.record_changes)
            recorder = cls(ctx, change, scope, await _find_side_effect_ids(ctx, change))
            recorder.before = await recorder._read_snapshot(ids)
        except (AccessDeniedError, InvalidInputError, RejectedError) as error:
            ctx.mark_irreversible(f"The previous values could not be read: {error.message}")
            return None
        return recorder

    async def build_pending_transaction(self) -> PendingTransaction:
        """Return what an undo can revert if `finish_recording` is never reached."""
        return await build_pending_transaction(self.ctx, self.change, self.before)

    async def finish_recording(self, ids: list[int]) -> None:
        """Take the snapshot of the created or written records `ids`, and add the transaction to the undo log."""
        is_create = not self.change.record_changes[0].ids
        is_bulk_create = is_create and len(ids) >= BULK_CREATE_THRESHOLD and not self.scope.written_lines
        try:
            await self._read_new_values([] if is_bulk_create else ids)
        except ServiceError as error:  # Odoo has committed, so `error` must not be reported as a failed write.
            await self._log_without_snapshot(ids, error)
        else:
            await asyncio.to_thread(self._log_transaction, ids)

    async def _read_new_values(self, ids: list[int]) -> None:
        """Set `after` and `statuses`. A status field that `before` lacks is in no revision, so it is never restored."""
        status_fields = await load_status_fields(self.ctx, self.scope.model)
        self.scope = replace(self.scope, field_names={*self.scope.field_names, *status_fields})
        self.after = await self._read_snapshot(ids)
        self.statuses = await read_statuses(self.ctx, self.scope.model, ids, self.after)

    async def _log_without_snapshot(self, ids: list[int], error: ServiceError) -> None:
        """Log what is known of the committed transaction on `ids`, whose new values were unreadable due to `error`."""
        reason = f"The new values could not be read: {error.message}"
        is_create = not self.change.record_changes[0].ids
        pending = build_pending_creation(self.change, ids) if is_create else await self.build_pending_transaction()
        if pending.transaction:
            pending.caveat = f"{reason} An undo reverts what was sent, but not what Odoo changed with it."
            self.ctx.work.journal.undo_log.add_unconfirmed_transaction(pending)
            self.ctx.notes.add(pending.caveat)
        else:
            self.ctx.mark_irreversible(f"{reason} {pending.caveat}")

    def _log_transaction(self, ids: list[int]) -> None:
        revisions = [self._build_revision(self.scope, record_id) for record_id in ids]
        if self.unrecoverable_source:
            self.ctx.mark_irreversible(
                f"It deleted {self.unrecoverable_source} records, or made them inaccessible to this user."
            )
            return
        for model, side_effect_ids in self.side_effect_ids.items():
            self._add_side_effect_revisions(model, side_effect_ids)
        undo_log = self.ctx.work.journal.undo_log
        undo_log.planned_size += measure_record_changes(self.change.record_changes).byte_count
        undo_log.add_transaction(
            Transaction(
                context=self.change.context,
                revisions=revisions,
                bystanders=self.side_effect_revisions,
                statuses=self.statuses,
            )
        )

    async def _read_snapshot(self, ids: list[int]) -> Snapshot:
        snapshot: Snapshot = {}
        for model, side_effect_ids in self.side_effect_ids.items():
            snapshot |= await take_snapshot(self.ctx, model, side_effect_ids)
        return snapshot | await self.scope.read_snapshot(self.ctx, ids, self.before)

    def _build_revision(self, scope: SnapshotScope, record_id: int) -> Revision:
        """Return the revision of `record_id` with its changed lines. Add other lines to `side_effect_revisions`."""
        key = (scope.model, record_id)
        if key in self.before:
            revision = self._diff_record(key)
            revision.computed = [name for name in revision.after or () if name in scope.computed_fields]
            self._check_recoverability(scope, revision)
        else:
            revision = Revision(model=scope.model, id=record_id, before=None, after=self.after.get(key, {}))
        for name, line_scope in scope.written_lines.items():
            line_ids = get_line_ids(key, name, self.before, self.after)
            if changed_lines := self._build_line_revisions(line_scope, line_ids):
                revision.lines[name] = changed_lines
        for name, line_scope in scope.dependent_lines.items():
            self._add_side_effect_revisions(line_scope.model, get_line_ids(key, name, self.before))
        return revision

    def _build_line_revisions(self, scope: SnapshotScope, line_ids: list[int]) -> list[Revision]:
        """Return the revisions of the changed `line_ids`, and add unchanged lines to `side_effect_revisions`."""
        revisions = [self._build_revision(scope, line_id) for line_id in line_ids]
        self.side_effect_revisions += filter(_is_revision_unchanged, revisions)
        return [revision for revision in revisions if not _is_revision_unchanged(revision)]

    def _check_recoverability(self, scope: SnapshotScope, revision: Revision) -> None:
        """Set `unrecoverable_source` if a deleted record or `volatile_lines_field` line can't be recreated."""
        if revision.after is None and not scope.can_be_recreated:
            self.unrecoverable_source = scope.model
        name, key = get_model_rules(scope.model).volatile_lines_field, (scope.model, revision.id)
        if name and set(get_line_ids(key, name, self.before)) - set(get_line_ids(key, name, self.after)):
            self.unrecoverable_source = self.unrecoverable_source or f"{scope.model}.{name}"

    def _add_side_effect_revisions(self, model: str, ids: Iterable[int]) -> None:
        keys = ((model, record_id) for record_id in ids)
        self.side_effect_revisions += [
            self._diff_record(key) for key in keys if key in self.before and key in self.after
        ]

    def _diff_record(self, key: RecordKey) -> Revision:
        """Return a revision with the changed values of the record `key`, or with all values if it was deleted."""
        before, after = self.before[key], self.after.get(key)
        if after is not None:
            changed_names = [name for name in before if name in after and before[name] != after[name]]
            before = {name: before[name] for name in changed_names}
            after = {name: after[name] for name in changed_names}
        return Revision(model=key[0], id=key[1], before=before, after=after)


def _is_revision_unchanged(revision: Revision) -> bool:
    return revision.before == {} and not revision.lines


def _find_irreversible_reason(ctx: WriteContext, change: Change) -> str:
    """Return the reason why `change` can't be undone, or an empty string if `change` is reversible."""
    action = change.record_changes[0].action
    if action == "unlink":
        return f"It deleted {change.model} records, and Odoo keeps no copy of them."
    if action not in ("create", "write"):
        button = ctx.work.journal.button or action
        return f"It ran {button} on {change.model}. A button's effects and sent messages are irreversible."
    targets = {
        f"{record_change.model}:{action}:{name}"
        for record_change in change.record_changes
        for name, value in record_change.after.items()
        if value
    }
    for reason, globs in IRREVERSIBLE_WRITES.items():
        if any(matches_any_glob(globs, target) for target in targets):
            return reason
    return ""


async def _find_side_effect_ids(ctx: CallContext, change: Change) -> dict[str, set[int]]:
    """Return, by model, the other records that `change` writes, including the contacts to which Odoo copies values."""
    ids_by_model: dict[str, set[int]] = defaultdict(set)
    for side_effect in change.get_side_effects():
        if side_effect.action == "write":
            ids_by_model[side_effect.model].update(side_effect.ids)
    for contact_field in await _load_synchronized_contact_fields(ctx, change):
        contact_ids = ids_by_model[contact_field.relation]
        for record_change in change.record_changes:
            for row in (record_change.after, *record_change.before):
                contact_ids.update(get_relation_ids(row.get(contact_field.name), contact_field))
    return ids_by_model


async def _load_synchronized_contact_fields(ctx: CallContext, change: Change) -> list[Field]:
    """Return the many2one fields, such as a lead's `partner_id`, whose target Odoo updates with a written value."""
    model = await load_model(ctx, change.model)
    written_names = list({name for record_change in change.record_changes for name in record_change.after})
    paths = {path for name in written_names for path in get_mirrored_contact_fields(model.fields.get(name))}
    names = model.filter_existing_fields(*paths, *get_parent_sync_fields(model, written_names))
    return [
        model.fields[name]
        for name in names
        if model.fields[name].type == "many2one"
        and await has_model_access(ctx.odoo, model.fields[name].relation, "read")
    ]
