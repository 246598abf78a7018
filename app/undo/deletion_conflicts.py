"""Establishes that nobody has changed or used the records that an undo would delete."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from app import Json
from app.context.call_context import CallContext
from app.context.undo_log import Revision, Transaction, UndoLog
from app.model_rules import ATTACHED_RECORD_RULES
from app.model_rules.conventions import FOLLOWER_MODEL
from app.rows.row_filter import get_row_reader
from app.rows.snapshots import RecordKey
from app.schema.model_traits import is_document, is_known_wizard
from app.undo.conflicts import build_conflict
from app.undo.dependents import DependentSearch, read_delegation_parents
from app.undo.followers import find_follower_conflicts, get_initial_follower_ids
from app.undo.generic_references import ReferenceLister
from app.undo.hidden_references import HIDDEN_USE_MESSAGE, HiddenReferenceCheck
from app.undo.inspector import READ_ERRORS, Inspector
from app.undo.later_edits import LaterEditFinder


async def can_read_all(ctx: CallContext, revisions: list[Revision]) -> bool:
    """Return whether the user of `ctx` can read the record of each of `revisions`."""
    for model, ids in _group_ids_by_model(revisions).items():
        if await Inspector(ctx).search_ids(model, [["id", "in", ids]]) != ids:
            return False
    return True


async def find_deletion_conflicts(
    ctx: CallContext, inspector_ctx: CallContext, undo_log: UndoLog, creations: list[Revision]
) -> list[Json]:
    """Return the conflicts that prevent deleting the records of `creations`, as the caller of `ctx` may see them.

    `inspector_ctx` reads the evidence, and may have more rights than the caller.
    """
    inspector = Inspector(inspector_ctx)
    edit_finder = LaterEditFinder(inspector, undo_log, ctx.user.id, ctx.user.company_ids[0])
    remaining_keys = {(revision.model, revision.id) for revision in creations}
    first_transactions: dict[str, Transaction] = {}
    for transaction in undo_log.transactions:
        revisions = [
            revision
            for revision in transaction.get_all_revisions()
            if revision.before is None and (revision.model, revision.id) in remaining_keys
        ]
        for model, ids in _group_ids_by_model(revisions).items():
            first_transactions.setdefault(model, transaction)
            has_snapshot = any(revision.after for revision in revisions)
            await edit_finder.check_access_log(model, ids, has_snapshot=has_snapshot)
            await edit_finder.check_other_contexts(model, ids, transaction)
    if edit_finder.conflicts:
        return edit_finder.conflicts
    return await _find_use_conflicts(ctx, edit_finder, first_transactions, creations)


async def _find_use_conflicts(
    ctx: CallContext,
    edit_finder: LaterEditFinder,
    first_transactions: dict[str, Transaction],
    creations: list[Revision],
) -> list[Json]:
    """Return the conflicts of the first model in `creations` whose records are used, or may be."""
    inspector, undo_log = edit_finder.inspector, edit_finder.undo_log
    logged_keys = {(revision.model, revision.id) for revision in undo_log.get_all_revisions()}
    logged_keys |= {(FOLLOWER_MODEL, follower_id) for follower_id in get_initial_follower_ids(creations)}
    lister = ReferenceLister(inspector)
    for model, ids in _group_ids_by_model(creations).items():
        finder = _UseFinder(inspector, lister, edit_finder, first_transactions[model], logged_keys)
        await finder.check_records(model, ids, _get_snapshot_fields(model, creations))
        conflicts = (
            finder.conflicts + edit_finder.conflicts
            or await find_follower_conflicts(ctx, model, creations)
            or await finder.find_hidden_conflicts()
        )
        if conflicts:
            return await _remove_unreadable(ctx, conflicts) or [build_conflict(model, ids[0], HIDDEN_USE_MESSAGE)]
    return []


@dataclass
class _UseFinder:
    """Collects the uses of new records and of their components, which Odoo created with them in `transaction`."""

    inspector: Inspector
    lister: ReferenceLister
    edit_finder: LaterEditFinder
    transaction: Transaction
    visited_keys: set[RecordKey]  # The records of the change, and the dependents that are already checked.
    conflicts: list[Json] = field(default_factory=list)
    _hidden_checks: list[HiddenReferenceCheck] = field(default_factory=list)

    async def check_records(self, model: str, ids: list[int], snapshot_fields: Collection[str] = ()) -> None:
        """Add a conflict for each visible record that depends on `ids` or on their components."""
        references = await self.lister.list_references(model)
        search = DependentSearch(self.inspector, model, ids, self.edit_finder.get_last_create_date(), snapshot_fields)
        await search.search_dependents(references or [])
        self._hidden_checks.append(
            HiddenReferenceCheck(self.inspector, model, ids, references, search.unsearchable_references)
        )
        for parent_model, parent_ids in (await read_delegation_parents(self.inspector, model, ids)).items():
            await self._check_delegation_parents(parent_model, parent_ids)
        for name, dependent_ids in search.dependent_ids.items():
            if (new_ids := self._mark_visited(name, dependent_ids)) and not await is_known_wizard(
                self.inspector.ctx, name
            ):
                component_ids = await self._filter_components(name, new_ids)
                message = f"It refers to a {model} that would be deleted."
                self.conflicts += [build_conflict(name, item, message) for item in set(new_ids) - set(component_ids)]
                await self._check_components(name, component_ids)

    async def find_hidden_conflicts(self) -> list[Json]:
        """Return the conflicts of the first checked records for which a hidden use is found or can't be excluded."""
        for check in self._hidden_checks:
            if conflicts := await check.find_conflicts():
                return conflicts
        return []

    async def _check_delegation_parents(self, model: str, ids: set[int]) -> None:
        """Check the parents that the change created. Deleting a child doesn't affect a parent that is older."""
        candidate_ids = [record_id for record_id in ids if (model, record_id) not in self.visited_keys]
        new_ids = self._mark_visited(model, await self.edit_finder.filter_new_records(model, candidate_ids))
        if new_ids:
            await self.edit_finder.check_access_log(model, new_ids, has_snapshot=True)
            await self._check_components(model, new_ids)

    async def _check_components(self, model: str, ids: list[int]) -> None:
        if ids:
            await self.edit_finder.check_other_contexts(model, ids, self.transaction)
            await self.check_records(model, ids)

    async def _filter_components(self, model: str, ids: list[int]) -> list[int]:
        """Return the `ids` that Odoo created as part of a new record, such as a product's variant or a tax line."""
        if model in (*ATTACHED_RECORD_RULES, FOLLOWER_MODEL) or await is_document(self.inspector.ctx, model):
            return []
        return await self.edit_finder.filter_created_together(model, ids)

    def _mark_visited(self, model: str, ids: Iterable[int]) -> list[int]:
        """Mark `ids` as visited, and return the sorted ids that were not visited before."""
        new_ids = sorted(record_id for record_id in ids if (model, record_id) not in self.visited_keys)
        self.visited_keys.update((model, record_id) for record_id in new_ids)
        return new_ids


async def _remove_unreadable(ctx: CallContext, conflicts: list[Json]) -> list[Json]:
    """Return the `conflicts` whose record both Odoo and the policy let the caller read."""
    readable_keys: set[RecordKey] = set()
    for model in {conflict["model"] for conflict in conflicts}:
        if ctx.policy.is_action_allowed(model, "read"):
            ids = [conflict["id"] for conflict in conflicts if conflict["model"] == model]
            with suppress(*READ_ERRORS):
                readable_ids = await get_row_reader(ctx, model, active_test=False).search_ids([["id", "in", ids]])
                readable_keys.update((model, record_id) for record_id in readable_ids)
    return [conflict for conflict in conflicts if (conflict["model"], conflict["id"]) in readable_keys]


def _get_snapshot_fields(model: str, creations: list[Revision]) -> set[str]:
    """Return the fields that the snapshot of every record of `model` in `creations` contains."""
    return set.intersection(*(set(revision.after or ()) for revision in creations if revision.model == model))


def _group_ids_by_model(revisions: list[Revision]) -> dict[str, list[int]]:
    ids_by_model = defaultdict(set)
    for revision in revisions:
        ids_by_model[revision.model].add(revision.id)
    return {model: sorted(ids) for model, ids in ids_by_model.items()}
