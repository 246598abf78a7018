"""Writes planned records in as few transactions as Odoo allows, and reports the outcome of every row on failure."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Container, Hashable
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from app import Json
from app.approvals.mail_observer import has_automation
from app.changes.change import Change, ChangeKind
from app.changes.transactions import get_load_key, get_transaction_key
from app.changes.verification import verify_stored_values
from app.context.call_context import ProgressCallback
from app.context.job_control import CommitDetails
from app.context.journal import format_merged_ranges, format_ranges, parse_ranges
from app.context.unit_of_work import WriteContext
from app.data_io.importing.authorization import ImportAuthorization, ImportGrant
from app.data_io.importing.error_report import MAX_REPORTED_ERRORS
from app.data_io.importing.planned_batches import PlannedBatches, PlannedRecord
from app.errors import CallInterruptedError, NotFoundError, OutcomeUnknownError, RejectedError, ServiceError
from app.odoo.saving import LoadFailure, LoadRejectedError
from app.schema.fields import load_all_fields
from app.storage.file_store import StoredFile
from app.utils.concurrency import iter_batches
from app.write_path.apply import apply_change
from app.write_path.conflicts import EditConflictError

ROWS_PER_TRANSACTION = 1000
MAX_DIAGNOSTIC_REQUESTS = 50


class ImportCheckpoint(BaseModel):
    """The committed rows of an import, which a later attempt skips."""

    rows: str = ""
    created: int = 0
    updated: int = 0
    grant: ImportGrant = ImportGrant()
    file: StoredFile | None = None  # The file of a link. For an approved import, a copy that outlives the link.

    def with_batch(self, batch: list[PlannedRecord], grant: ImportGrant) -> ImportCheckpoint:
        """Return the checkpoint after `batch` is committed. `grant` covers the remaining rows."""
        rows = format_merged_ranges([*parse_ranges(self.rows), *(record.rows for record in batch)])
        created = sum(not record.record_change.ids for record in batch)
        counts = {"created": self.created + created, "updated": self.updated + len(batch) - created}
        return self.model_copy(update={"rows": rows, "grant": grant, **counts})


@dataclass
class ImportCommitter:
    """Sends the transactions of one import, and updates the job's checkpoint after each transaction."""

    ctx: WriteContext
    change: Change  # The whole import.
    authorization: ImportAuthorization
    report_progress: ProgressCallback
    checkpoint: ImportCheckpoint
    record_count: int  # The total for `report_progress`, earlier attempts included.
    ids_by_row: dict[int, int] = field(default_factory=dict)  # The id of each committed record, by first row number.

    async def commit_rows(self, planned: PlannedBatches, rows: Container[int]) -> None:
        """Write the `planned` records whose first row is in `rows`.

        Stored values are verified after all writes, since a row may overwrite the values of an earlier row.
        """
        async for records in planned:
            await self._write_records([record for record in records if record.rows[0] in rows])
        async for records in planned:
            written = (record for record in records if record.rows[0] in rows)
            await verify_stored_values(
                self.ctx, [(record.record_change, self.ids_by_row[record.rows[0]]) for record in written]
            )

    def replace_grant(self, grant: ImportGrant) -> None:
        """Set `grant` in the job's checkpoint. No transaction may be in flight."""
        self.checkpoint = self.checkpoint.model_copy(update={"grant": grant})
        self._set_job_checkpoint(in_flight=[])

    async def _write_records(self, records: list[PlannedRecord]) -> None:
        records = sorted(
            records, key=lambda record: (bool(record.record_change.ids), bool(record.record_change.external_id))
        )
        keys = [await get_transaction_key(self.ctx, record.record_change) for record in records]
        await self._report_committed_count()
        for group in _group_by_key(records, keys):
            async for batch in self._iter_transactions(group):
                await self.ctx.work.job.save_and_check_interruption()
                await self._write_batch(batch)
                await self._report_committed_count()

    async def _iter_transactions(self, records: list[PlannedRecord]) -> AsyncIterator[list[PlannedRecord]]:
        """Yield `records` in transactions.

        An automation rule may email someone for each record. So an import without an approval first commits only
        `max_records` records, from whose emails those of the remaining records are estimated.
        """
        sample_size = max(1, self.ctx.policy.max_records) - len(self.ids_by_row)
        is_approved = self.ctx.work.approval_gate.is_approved(self.change.approval_key)
        if is_approved or not 0 < sample_size < len(records) or not await has_automation(self.ctx):
            sample_size = 0
        for part in (records[:sample_size], records[sample_size:]):
            for batch in iter_batches(part, lambda record: len(record.rows), ROWS_PER_TRANSACTION):
                yield batch

    async def _report_committed_count(self) -> None:
        await self.report_progress(self.checkpoint.created + self.checkpoint.updated, self.record_count)

    async def _write_batch(self, batch: list[PlannedRecord]) -> None:
        change = self._build_change(batch, ChangeKind.IMPORT)
        self._set_job_checkpoint(in_flight=batch)
        try:
            applied = await apply_change(self.ctx, change)
        except EditConflictError as error:
            self._set_job_checkpoint(in_flight=[])
            raise _build_conflict_interruption(error, batch) from None
        except ServiceError as error:
            if not isinstance(error, OutcomeUnknownError):
                self._set_job_checkpoint(in_flight=[])
            raise await self._add_commit_summary(error, batch) from None
        self.ids_by_row |= {record.rows[0]: record_id for record, record_id in zip(batch, applied.ids, strict=True)}
        self.checkpoint = self.checkpoint.with_batch(batch, self.authorization.remove_committed_rows(batch))
        self._set_job_checkpoint(in_flight=[])
        await self.ctx.work.unlock_records(change.get_existing_records())

    def _set_job_checkpoint(self, in_flight: list[PlannedRecord]) -> None:
        details = CommitDetails(committed_rows=self.checkpoint.rows, unknown_rows=_format_row_ranges(in_flight))
        can_resume = self.checkpoint.rows and not in_flight
        self.ctx.work.job.set_checkpoint(self.checkpoint.model_dump() if can_resume else None, details)

    def _build_change(self, batch: list[PlannedRecord], kind: ChangeKind) -> Change:
        return replace(self.change.build_transaction([record.record_change for record in batch]), kind=kind)

    async def _add_commit_summary(self, error: ServiceError, batch: list[PlannedRecord]) -> ServiceError:
        details: Json = {"committed_rows": self.checkpoint.rows}
        if isinstance(error, OutcomeUnknownError):
            details["unknown_rows"] = _format_row_ranges(batch)
            state = f"The rows {details['unknown_rows']} may have been written."
        else:
            state = f"It happened within the rows {_format_row_ranges(batch)}, none of which was written."
        if isinstance(error, RejectedError | NotFoundError):
            details["rows"] = await self._find_rejected_rows(error, batch)
        committed = (
            f"The rows {details['committed_rows']} are committed."
            if self.checkpoint.rows
            else "Nothing else was written."
        )
        return error.with_message(f"{error} {state} {committed}", **details)

    async def _find_rejected_rows(self, error: ServiceError, batch: list[PlannedRecord]) -> list[Json]:
        """Return the rows that caused `error`. Odoo's error for a batch doesn't name the record."""
        if len(batch) == 1:
            column = error.failures[0].field if isinstance(error, LoadRejectedError) and error.failures else None
            return [{"row": batch[0].rows[0], "column": column, "message": error.message}]
        rows, fields = [], await load_all_fields(self.ctx, self.change.model)
        groups = _group_by_key(batch, [get_load_key(fields, record.record_change) for record in batch])
        for group in groups[:MAX_DIAGNOSTIC_REQUESTS]:
            try:
                await apply_change(self.ctx, self._build_change(group, ChangeKind.DIAGNOSTIC))
            except ServiceError as load_error:
                rows += _describe_failed_rows(load_error, group) if isinstance(load_error, LoadRejectedError) else []
        return sorted(rows, key=lambda row: row["row"])[:MAX_REPORTED_ERRORS]


def _build_conflict_interruption(error: EditConflictError, batch: list[PlannedRecord]) -> CallInterruptedError:
    """Return `error` as an interruption, to which the job adds how to resume. Each conflict gets its `row`."""
    rows_by_record = {
        (record_change.model, record_id): record.rows[0]
        for record in batch
        for record_change in record.record_change.iter_tree()
        for record_id in record_change.ids
    }
    conflicts = [{"row": rows_by_record[item["model"], item["id"]], **item} for item in error.details["conflicts"]]
    advice = "To keep the edits, import the uncommitted rows without these values instead."
    return CallInterruptedError(f"{error} {advice}", conflicts=conflicts)


def _describe_failed_rows(load_error: LoadRejectedError, batch: list[PlannedRecord]) -> list[Json]:
    """Return the row, column and message of each failure in `load_error`.

    Row 0 of a diagnostic request is skipped: that extra row is invalid on purpose, to force a rollback.
    """
    failures = (
        failure._replace(row_index=failure.row_index - 1) for failure in load_error.failures if failure.row_index
    )
    return [
        {
            "row": batch[failure.row_index].rows[0],
            "column": failure.field,
            "message": failure.message + _describe_duplicate_value(failure, batch),
        }
        for failure in failures
    ]


def _describe_duplicate_value(failure: LoadFailure, batch: list[PlannedRecord]) -> str:
    """Return a sentence that names an earlier row of `batch` with the same unique value, or an empty string.

    Odoo reports a unique constraint violation only for the later row.
    """
    words = re.findall(r"[\w.@-]*\w", failure.message)
    for name, value in batch[failure.row_index].record_change.after.items():
        if not isinstance(value, str) or (name != failure.field and value not in words):
            continue
        for earlier_record in batch[: failure.row_index]:
            if earlier_record.record_change.after.get(name) == value:
                return f" Row {earlier_record.rows[0]} has the same {name}."
    return ""


def _group_by_key(records: list[PlannedRecord], keys: list[Hashable]) -> list[list[PlannedRecord]]:
    groups = defaultdict(list)
    for record, key in zip(records, keys, strict=True):
        groups[key].append(record)
    return list(groups.values())


def _format_row_ranges(records: list[PlannedRecord]) -> str:
    return format_ranges(row for record in records for row in record.rows)
