"""Plans and executes the undo of an earlier call."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from app.approvals.enforcement import authorize_change
from app.caller import Credential
from app.changes.change import Change, ChangeKind, group_ids_by_model
from app.changes.intents import DeleteIntent, Intent, MethodCall, RestoreIntent
from app.changes.transactions import split_into_transactions
from app.changes.verification import build_not_stored_entry
from app.context.call_context import CallContext
from app.context.undo_log import Revision, Transaction, UndoLog
from app.context.unit_of_work import WriteContext
from app.errors import (
    AccessDeniedError,
    ForbiddenError,
    InvalidCredentialError,
    InvalidInputError,
    NotFoundError,
    RejectedError,
    StoreUnavailableError,
)
from app.model_rules import get_model_rules
from app.odoo.metadata import has_group
from app.operations.call_setup import switch_account
from app.operations.plan import DryRunResult, Plan
from app.operations.preview import preview_updates
from app.rows.row_filter import get_row_reader
from app.rows.snapshots import Snapshot
from app.schema.fields import load_all_fields, load_model
from app.storage import Scope
from app.undo.deletion_conflicts import can_read_all, find_deletion_conflicts
from app.undo.planner import UndoPlanner, fetch_current_snapshot
from app.undo.repository import RETENTION_DAYS, UndoLogRepository
from app.undo.statuses import find_status_conflicts
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

ADMINISTRATOR_GROUP = "base.group_erp_manager"  # Its members can read `ir.model` and `ir.model.fields`.
MAX_LISTED_RECORDS = 20
MAX_CORRECTION_ROUNDS = 2  # Correcting a contact's values can make Odoo recompute the related lead again.


class UndoResult(DryRunResult):
    """The result of `odoo_undo`."""

    has_change_id = False

    restored: dict[str, int] = {}
    """How many records got their earlier values back, by model"""
    deleted: dict[str, int] = {}
    """How many of the records that the change made are deleted, by model"""
    changes: list[Any] = []
    """In a dry run, the first 20 records that would be restored, each with its values `before` and `after`"""


async def plan_undo(
    ctx: WriteContext, undo_logs: UndoLogRepository, change_id: str, service_credential: Credential | None
) -> Plan[UndoResult]:
    """Plan the undo of the change `change_id`. Raise `RejectedError` if the change is irreversible or has conflicts.

    `service_credential` is used only to detect conflicts that the caller can't see.
    """
    reversals = await _plan_reversals(ctx, await _load_undo_log(ctx, undo_logs, change_id), service_credential)
    restorations = [restoration for reversal in reversals for restoration in reversal.restoration.record_changes]
    record_changes = []
    for reversal in reversals:
        record_changes += [*reversal.restoration.record_changes, *reversal.deletion.record_changes]
    change = replace(reversals[0].restoration, record_changes=record_changes)
    result = _count_records(reversals)

    async def preview_undo() -> UndoResult:
        result.changes = await preview_updates(ctx, restorations[:MAX_LISTED_RECORDS])
        result.reached = group_ids_by_model(change.get_side_effects())
        return result

    async def execute_undo() -> UndoResult:
        await authorize_change(ctx, change)
        ctx.work.journal.undo_log.mark_irreversible("It is itself an undo. Make the change again instead.")
        for reversal in reversals:
            await reversal.execute(change.approval_key)
        with suppress(StoreUnavailableError):  # If the log stays unmarked, a second undo finds nothing to revert.
            await undo_logs.mark_undone(change_id)
        return result

    return Plan(ctx, change, execute_undo, preview_undo)


async def _load_undo_log(ctx: WriteContext, undo_logs: UndoLogRepository, change_id: str) -> UndoLog:
    await ctx.work.locks.acquire([Scope.build_undo_lock_name(change_id)])
    undo_log = await undo_logs.get_log(change_id)
    if undo_log is None:
        raise NotFoundError(f"This caller has no such change. One is kept for {RETENTION_DAYS} days.")
    if undo_log.obstacle:
        raise RejectedError(f"This change can't be undone. {undo_log.obstacle}")
    return undo_log


async def _plan_reversals(
    ctx: WriteContext, undo_log: UndoLog, service_credential: Credential | None
) -> list[TransactionReversal]:
    planner = UndoPlanner(ctx, undo_log)
    targets = await planner.compute_target_snapshots()
    conflicts = await find_status_conflicts(ctx, undo_log) + planner.conflicts
    if not conflicts and (creations := planner.get_remaining_creations()):
        inspector = await _select_inspector(ctx, service_credential, creations)
        conflicts = await find_deletion_conflicts(ctx, inspector, undo_log, creations)
    if conflicts:
        count = "1 conflict" if len(conflicts) == 1 else f"{len(conflicts)} conflicts"
        first = "{model} {id}: {message}".format_map(conflicts[0])
        message = f"Nothing was undone, because of {count}. {first}"
        raise RejectedError(message, conflicts=conflicts[:MAX_LISTED_RECORDS])
    return [
        await TransactionReversal.from_transaction(ctx, transaction, target, planner.current_snapshot)
        for transaction, target in targets
    ]


async def _select_inspector(
    ctx: WriteContext, service_credential: Credential | None, creations: list[Revision]
) -> CallContext:
    """Return the account that checks `creations` for later work, with all of its companies.

    It is the service's account if that is an administrator who can read `creations`, and the caller is not one.
    """
    if service_credential and not await has_group(ctx.odoo, ADMINISTRATOR_GROUP):
        with suppress(InvalidCredentialError):
            service = await switch_account(ctx, service_credential)
            if await has_group(service.odoo, ADMINISTRATOR_GROUP) and await can_read_all(service, creations):
                return service
    return await switch_account(ctx, ctx.odoo.credential)


def _count_records(reversals: list[TransactionReversal]) -> UndoResult:
    restored_records: set[tuple[str, int]] = set()
    deleted_counts: Counter[str] = Counter()
    for reversal in reversals:
        restored_records.update((update.model, update.ids[0]) for update in reversal.restoration.record_changes)
        for deletion in reversal.deletion.record_changes:
            deleted_counts[deletion.model] += len(deletion.ids)
    return UndoResult(restored=Counter(model for model, _ in restored_records), deleted=deleted_counts)


@dataclass(frozen=True)
class TransactionReversal:
    """The undo of one transaction: `restoration` writes the old values, and `deletion` removes the new records."""

    ctx: WriteContext
    transaction: Transaction
    target: Snapshot  # The expected values of the records after the reversal.
    restoration: Change
    deletion: Change

    @classmethod
    async def from_transaction(
        cls, ctx: WriteContext, transaction: Transaction, target: Snapshot, current: Snapshot
    ) -> Self:
        """Plan the reversal of `transaction`, given the `current` values of its records."""
        ctx.policy.check_companies(transaction.context.get("allowed_company_ids", ()))
        ctx = ctx.with_odoo_context(transaction.context)
        model = await load_model(ctx, transaction.revisions[0].model)
        updates, created_ids = [], []
        for revision in transaction.revisions:
            if revision.before is not None:
                updates.append(_remove_deleted_lines(revision, current))
            elif (revision.model, revision.id) in current:
                created_ids.append(revision.id)
        restoration = await plan_change(ctx, RestoreIntent(model, updates))
        deletion = replace(restoration, record_changes=[])
        if created_ids:
            deletion = await plan_change(ctx, DeleteIntent(model, created_ids, ChangeKind.UNDO))
        return cls(ctx, transaction, target, restoration, deletion)

    async def execute(self, approval_key: str) -> None:
        """Send `restoration` and `deletion` to Odoo. Every request is authorized under `approval_key`."""
        await self._send_change(self.restoration, approval_key)
        await self._report_differences(await self._correct_differences(approval_key))

        cancel_method = get_model_rules(self.deletion.model).cancel_before_delete_method
        if cancel_method and self.deletion.record_changes:
            model, ids = await load_model(self.ctx, self.deletion.model), self.deletion.record_changes[0].ids
            await self._send_intent(MethodCall(model, cancel_method, ids), approval_key)
        await self._send_change(self.deletion, approval_key)
        for model_name, ids in (await self._find_remaining_new_lines()).items():
            model = await load_model(self.ctx, model_name)
            await self._send_intent(DeleteIntent(model, ids, ChangeKind.UNDO), approval_key)
        if any(revision.after is None for revision in self.transaction.get_all_revisions()):
            self.ctx.notes.add("The lines that were deleted are made again, with new ids.")

    async def _send_intent(self, intent: Intent, approval_key: str) -> None:
        await self._send_change(await plan_change(self.ctx, intent), approval_key)

    async def _send_change(self, change: Change, approval_key: str) -> None:
        change = replace(change, kind=ChangeKind.UNDO, approval_key=approval_key)
        await authorize_change(self.ctx, change)
        for transaction in [change] if change.request else await split_into_transactions(self.ctx, change):
            await apply_change(self.ctx, transaction)

    async def _correct_differences(self, approval_key: str) -> dict[str, list[Revision]]:
        """Restore the values that Odoo recomputed, such as a line's price. Return the remaining differences."""
        differences = await self._find_differences()
        for _ in range(MAX_CORRECTION_ROUNDS):
            try:
                for model, revisions in differences.items():
                    await self._send_intent(RestoreIntent(await load_model(self.ctx, model), revisions), approval_key)
            except (RejectedError, AccessDeniedError, InvalidInputError, ForbiddenError) as error:
                self.ctx.notes.add_record_note(f"Some values could not be restored: {error.message}")
            differences = differences and await self._find_differences()
        return differences

    async def _find_differences(self) -> dict[str, list[Revision]]:
        """Return, by model, a revision for each record whose current values differ from `target`."""
        revisions = self.transaction.get_all_revisions()
        retained = [revision for revision in revisions if (revision.model, revision.id) in self.target]
        differences = defaultdict(list)
        for (model, record_id), row in (await fetch_current_snapshot(self.ctx, retained)).items():
            fields, target = await load_all_fields(self.ctx, model), self.target[model, record_id]
            names = [name for name in row if row[name] != target.get(name, row[name]) and not fields[name].inverse]
            if names:
                before, after = {name: target[name] for name in names}, {name: row[name] for name in names}
                differences[model].append(Revision(model=model, id=record_id, before=before, after=after))
        return differences

    async def _report_differences(self, differences: dict[str, list[Revision]]) -> None:
        for model_name, revisions in differences.items():
            model = await load_model(self.ctx, model_name)
            for revision in revisions:
                expected, actual = revision.before or {}, revision.after or {}
                self.ctx.work.journal.not_stored += [
                    build_not_stored_entry(self.ctx, model.fields[name], revision.id, expected[name], actual[name])
                    for name in model.filter_existing_fields(*expected)
                ]

    async def _find_remaining_new_lines(self) -> dict[str, list[int]]:
        """Return the ids by model of created lines that deleting the parent didn't delete, such as tags or contacts."""
        created_ids: dict[str, list[int]] = defaultdict(list)
        for revision in self.transaction.revisions:
            for line in revision.iter_tree():
                if line is not revision and line.before is None:
                    created_ids[line.model].append(line.id)
        remaining_ids = {
            model: await get_row_reader(self.ctx, model, active_test=False).search_ids([["id", "in", ids]])
            for model, ids in created_ids.items()
        }
        return {model: ids for model, ids in remaining_ids.items() if ids}


def _remove_deleted_lines(revision: Revision, current: Snapshot) -> Revision:
    """Return `revision` without the created lines that are absent from `current`."""
    lines_by_field = {}
    for name, lines in revision.lines.items():
        existing = (line for line in lines if line.before is not None or (line.model, line.id) in current)
        lines_by_field[name] = [_remove_deleted_lines(line, current) for line in existing]
    return revision.model_copy(update={"lines": lines_by_field})
