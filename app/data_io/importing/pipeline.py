"""Plans and executes one import: parses the file, matches and plans all rows, and only then writes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, override
from zoneinfo import ZoneInfo

import pydantic

from app import Json
from app.approvals.summary import ApprovalRequiredError
from app.changes.change import Change, RecordChange, group_ids_by_model
from app.context.call_context import InputSource, ProgressCallback
from app.context.journal import parse_ranges
from app.context.unit_of_work import WriteContext
from app.data_io.formats.base import ReadOptions
from app.data_io.importing.authorization import authorize_import
from app.data_io.importing.cells import ParseOptions, parse_cells
from app.data_io.importing.combined_change import build_combined_change
from app.data_io.importing.committing import ImportCheckpoint, ImportCommitter
from app.data_io.importing.content import build_table, estimate_table_bytes, read_content
from app.data_io.importing.dependencies import group_by_dependency_level, resolve_pending_references
from app.data_io.importing.entries import ImportEntry, build_entries
from app.data_io.importing.error_report import build_import_error
from app.data_io.importing.headers import HeaderResolver
from app.data_io.importing.keys import resolve_key_fields
from app.data_io.importing.many2many_names import rejoin_split_names
from app.data_io.importing.matching import RecordMatcher
from app.data_io.importing.planned_batches import PlannedBatches
from app.data_io.importing.planning import match_rows, plan_rows
from app.data_io.importing.precheck import check_entries
from app.data_io.importing.replanning import replan_dependent_rows
from app.data_io.importing.table import ImportTable
from app.errors import CallInterruptedError, InvalidInputError, truncate_repr
from app.operations.name_lookups import NameLookup
from app.operations.plan import DryRunResult, Plan
from app.operations.preview import preview_updates
from app.schema.fields import Model, load_model
from app.storage import Scope
from app.storage.file_store import FileStore, StoredFile, is_url
from app.utils.units import MIB

MAX_RESULT_RECORDS = 50
PLANNING_MEMORY_BYTES = 64 * MIB


@dataclass(frozen=True)
class ImportOptions:
    """The optional arguments of `data_import`."""

    key: list[str]
    defaults: Json
    mapping: dict[str, str | None]
    clear_blanks: bool
    add_lines: bool
    decimal: str | None
    date_order: str | None
    sheet: str
    encoding: str
    dry_run: bool


class ImportResult(DryRunResult):
    """The result of `data_import`."""

    created: int
    """The number of new records"""
    updated: int
    """The number of existing records that changed"""
    unchanged: int = 0
    """Records that already had the file's values"""
    kept: int = 0
    """Stored values that a blank cell left alone"""
    ignored: list[str] = []
    """Columns that were dropped, or can't be written"""
    ids: list[int] = []
    """For up to 50 records, their ids in the file's order"""
    changes: list[Any] = []
    """In a dry run, the first 50 updates, each with its values `before` and `after`"""
    all_ids: list[int] = pydantic.Field([], exclude=True)

    @property
    @override
    def record_ids(self) -> list[int]:
        """The ids of all records of the file, in its order."""
        return self.all_ids


class ImportSource(NamedTuple):
    """The `format` and `data` arguments of `data_import`, and the store that resolves a link in `data`."""

    file_store: FileStore
    format_name: str
    data: str


async def plan_import(
    ctx: WriteContext, model_name: str, source: ImportSource, options: ImportOptions, report_progress: ProgressCallback
) -> Plan[ImportResult]:
    """Plan the import of `source` into a model. Raise one error that lists the invalid rows, if there are any."""
    ctx = ctx.with_bulk_priority().with_input_source(InputSource.FILE)
    model = await load_model(ctx, model_name, "import")
    checkpoint = ImportCheckpoint.model_validate(ctx.work.job.resume_checkpoint or {})
    return await _plan_remaining_rows(ctx, model, source, options, report_progress, checkpoint)


async def precheck_import(
    ctx: WriteContext, model_name: str, source: ImportSource, options: ImportOptions
) -> list[NameLookup]:
    """Raise for the errors of `source` that no change in Odoo can resolve. Return the lookups that found nothing."""
    ctx = ctx.with_bulk_priority().with_input_source(InputSource.FILE)
    model = await load_model(ctx, model_name, "import")
    stored_file = await _resolve_file(source, ImportCheckpoint())
    ctx, table, headers, keys, entries = await _parse_file(ctx, model, source, options, stored_file)
    lookups = await check_entries(ctx, model, table, entries, keys)
    if table.errors:
        raise await build_import_error(table, headers, source.file_store)
    return lookups


async def _plan_remaining_rows(
    ctx: WriteContext,
    model: Model,
    source: ImportSource,
    options: ImportOptions,
    report_progress: ProgressCallback,
    checkpoint: ImportCheckpoint,
) -> Plan[ImportResult]:
    stored_file = await _resolve_file(source, checkpoint)
    ctx, table, headers, keys, entries = await _parse_file(ctx, model, source, options, stored_file)
    entries = _skip_committed_rows(table, entries, checkpoint)

    if not options.dry_run and (keys or any("id" in entry for entry in entries)):
        # Without the lock, two concurrent imports could both find no record for a key, and create duplicates.
        await ctx.work.locks.acquire([Scope.build_import_lock_name(model.name)])
    matcher = RecordMatcher(ctx, model, keys, options.defaults, options.clear_blanks, options.add_lines, table.errors)
    await match_rows(matcher, entries)
    levels = await asyncio.to_thread(group_by_dependency_level, model, table, entries)
    planned = await plan_rows(matcher, entries, dry_run=options.dry_run)
    if table.errors:
        raise await build_import_error(table, headers, source.file_store)

    change = await build_combined_change(ctx, model, planned)
    result = ImportResult(
        created=checkpoint.created + planned.created_count,
        updated=checkpoint.updated + planned.updated_count,
        unchanged=len(entries) - len(planned),
        kept=matcher.retained_value_count,
        ignored=headers.ignored,
        reached=group_ids_by_model(change.get_side_effects()),
        note=" ".join(table.notes),
    )
    checkpoint = checkpoint.model_copy(update={"file": stored_file})
    replan = partial(_plan_remaining_rows, ctx, model, source, options, report_progress)
    planned_import = _PlannedImport(
        matcher, entries, levels, planned, change, checkpoint, report_progress, result, replan
    )
    return Plan(ctx, change, planned_import.execute, planned_import.preview)


async def _resolve_file(source: ImportSource, checkpoint: ImportCheckpoint) -> StoredFile | None:
    """Return the file that `source.data` links to, or None if `source.data` is the content itself."""
    if not is_url(source.data):
        return None
    if checkpoint.file and checkpoint.grant.remaining_digest:
        source.file_store.resolved_files.setdefault(source.data, checkpoint.file)
    return await source.file_store.resolve_url(source.data)


class _ParsedFile(NamedTuple):
    ctx: WriteContext  # For an exported file, it has the timezone of the export.
    table: ImportTable
    headers: HeaderResolver
    keys: list[str]
    entries: list[ImportEntry]


async def _parse_file(
    ctx: WriteContext, model: Model, source: ImportSource, options: ImportOptions, stored_file: StoredFile | None
) -> _ParsedFile:
    origin = stored_file.origin if stored_file else None
    if origin:
        ctx = replace(ctx, timezone=ZoneInfo(origin.timezone))
    headers, read_options = HeaderResolver(ctx, model, options.mapping), ReadOptions(options.sheet, options.encoding)
    table = await _read_table(ctx, source, headers, read_options)
    table.notes[:0] = read_options.notes
    await _parse_table(ctx, table, options, is_exact=bool(origin) or source.format_name == "json")
    keys = await resolve_key_fields(ctx, model, table, headers, options.key, options.defaults, origin)
    return _ParsedFile(ctx, table, headers, keys, await _build_entries(table, keys, headers))


async def _read_table(
    ctx: WriteContext, source: ImportSource, headers: HeaderResolver, options: ReadOptions
) -> ImportTable:
    table = await build_table(
        await read_content(ctx.memory, source.file_store, source.data, source.format_name, options), headers
    )
    if not table.rows:
        error = await build_import_error(table, headers, source.file_store)
        raise error.with_message(f"{error} The values have not been checked yet.")
    ctx.memory.shrink_to(await asyncio.to_thread(estimate_table_bytes, table) + PLANNING_MEMORY_BYTES)
    return table


async def _parse_table(ctx: WriteContext, table: ImportTable, options: ImportOptions, *, is_exact: bool) -> None:
    """Parse the cells of `table` in place. With `is_exact` (a machine-generated file), no names are rejoined."""
    parse_options = ParseOptions(options.decimal, options.date_order, ctx.odoo.context["lang"], is_exact)
    await asyncio.to_thread(parse_cells, table, parse_options)
    if not is_exact:
        await rejoin_split_names(ctx, table)


async def _build_entries(table: ImportTable, keys: list[str], headers: HeaderResolver) -> list[ImportEntry]:
    entries = await asyncio.to_thread(build_entries, table, keys)
    if not entries and not table.errors:
        ignored = truncate_repr(headers.ignored, 500)
        raise InvalidInputError(f"No column can be imported. These were ignored: {ignored}.")
    return entries


def _skip_committed_rows(
    table: ImportTable, entries: list[ImportEntry], checkpoint: ImportCheckpoint
) -> list[ImportEntry]:
    if not checkpoint.rows:
        return entries
    committed_rows = {row for rows in parse_ranges(checkpoint.rows) for row in rows}
    table.notes.append(f"The rows {checkpoint.rows} were committed by an earlier attempt.")
    return [entry for entry in entries if entry.row not in committed_rows]


@dataclass(frozen=True)
class _PlannedImport:
    matcher: RecordMatcher
    entries: list[ImportEntry]
    levels: list[list[ImportEntry]]  # The entries of each level refer only to records of earlier levels.
    planned: PlannedBatches
    change: Change
    checkpoint: ImportCheckpoint  # The rows that earlier attempts committed.
    report_progress: ProgressCallback
    result: ImportResult
    replan: Callable[[ImportCheckpoint], Awaitable[Plan[ImportResult]]]  # Plans the rows that a checkpoint lacks.

    async def preview(self) -> ImportResult:
        update_count = self.planned.updated_count
        updates: list[RecordChange] = []
        async for records in self.planned:
            updates += [record.record_change for record in records if record.record_change.ids][
                : MAX_RESULT_RECORDS - len(updates)
            ]
            if len(updates) == min(update_count, MAX_RESULT_RECORDS):
                break
        self.result.changes = await preview_updates(self.matcher.ctx, updates)
        if update_count > MAX_RESULT_RECORDS:
            self.result.add_note(f"`changes` has the first {MAX_RESULT_RECORDS} of the {update_count:,} updates.")
        return self.result

    async def execute(self) -> ImportResult:
        committer, result = await self._authorize_commits(), self.result
        try:
            await self._commit_levels(committer)
        except ApprovalRequiredError:
            # The plan could not predict this reason. An approved run plans all remaining rows, so the request must be
            # for those rows, and not for one transaction.
            if committer.checkpoint.rows == self.checkpoint.rows:
                raise
            return await (await self.replan(committer.checkpoint)).execute()
        result.all_ids = [entry.record_id or committer.ids_by_row[entry.row] for entry in self.entries]
        result.is_partial = bool(self.checkpoint.rows)
        if len(self.entries) <= MAX_RESULT_RECORDS and not result.is_partial:
            result.ids = result.all_ids
        return result

    async def _commit_levels(self, committer: ImportCommitter) -> None:
        try:
            for index, level in enumerate(self.levels):
                planned = await self._plan_dependent_rows(level, committer) if index else self.planned
                await committer.commit_rows(planned, {entry.row for entry in level})
        except CallInterruptedError:
            if committer.authorization.digests_by_row:
                committer.replace_grant(await committer.authorization.build_interrupted_grant(self.planned))
            raise

    async def _authorize_commits(self) -> ImportCommitter:
        """Authorize the whole import before its first transaction, so that a denial writes nothing."""
        ctx = self.matcher.ctx
        deferred_fields = {reference.field.name for entry in self.entries for reference in entry.pending_references}
        authorization = await authorize_import(
            ctx, self.change, self.planned, sorted(deferred_fields), self.checkpoint.grant
        )
        if self.checkpoint.rows and (obstacle := ctx.work.journal.undo_log.obstacle):
            ctx.mark_irreversible(obstacle)  # Repeats the note of the earlier attempt.
        record_count = self.result.created + self.result.updated
        return ImportCommitter(ctx, self.change, authorization, self.report_progress, self.checkpoint, record_count)

    async def _plan_dependent_rows(self, entries: list[ImportEntry], committer: ImportCommitter) -> PlannedBatches:
        """Resolve the pending references of `entries` and plan again, since onchanges may depend on those fields."""
        for entry in entries:
            resolve_pending_references(entry, committer.ids_by_row)
        planned = await replan_dependent_rows(self.matcher, entries, self.planned)
        if self.matcher.errors:
            row, _, error = self.matcher.errors.stored[0]
            rows = committer.checkpoint.rows
            raise error.with_message(f"Row {row}: {error} The rows {rows} are committed.", committed_rows=rows)
        return planned
