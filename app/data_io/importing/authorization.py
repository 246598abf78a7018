"""Authorizes an import once for all of its transactions and attempts."""

import base64
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import orjson
from pydantic import BaseModel

from app import Json
from app.approvals.enforcement import authorize_change
from app.changes.change import Change, RecordChange, group_ids_by_model
from app.context.journal import format_ranges, parse_ranges
from app.context.unit_of_work import WriteContext
from app.data_io.importing.planned_batches import PlannedBatches, PlannedRecord
from app.utils.concurrency import yield_to_event_loop

CELL_DIGEST_BYTES = 8
MAX_CELL_DIGESTS = 500_000  # Limits the checkpoint to about 5 MiB.


class ImportGrant(BaseModel):
    """What an import was authorized to change. It is stored in the checkpoint, for a later attempt."""

    records: dict[str, str] = {}  # The id ranges of the existing records, side effects included, by model.
    # The XOR of the digests of the approved rows that are not yet committed, in hex. Empty without an approval.
    remaining_digest: str = ""
    # The fields that refer to other rows. The digests omit them, since a later attempt plans them with the new ids.
    deferred_fields: list[str] = []
    # After an interruption, the concatenated digests of the approved cells that are not yet committed, in base64.
    # Unlike `remaining_digest`, they also cover a plan that has lost a cell, since Odoo already has its value.
    cell_digests: str = ""

    def get_records(self) -> set[tuple[str, int]]:
        """Return the (model, id) of each of `records`."""
        return {
            (model, record_id)
            for model, text in self.records.items()
            for ids in parse_ranges(text)
            for record_id in ids
        }


@dataclass
class ImportAuthorization:
    """The `grant` of the current attempt, which shrinks as rows are committed."""

    grant: ImportGrant
    digests_by_row: dict[int, int] = field(default_factory=dict)  # Empty without an approval.

    def remove_committed_rows(self, records: list[PlannedRecord]) -> ImportGrant:
        """Remove the committed `records` from the approval, and return the grant for the remaining rows."""
        if self.grant.remaining_digest:
            digest = int(self.grant.remaining_digest, 16)
            for record in records:
                digest ^= self.digests_by_row.pop(record.rows[0], 0)
            self.grant = self.grant.model_copy(update={"remaining_digest": f"{digest:x}"})
        return self.grant

    async def build_interrupted_grant(self, planned: PlannedBatches) -> ImportGrant:
        """Return `grant` with the `cell_digests` of the uncommitted `planned` rows, up to `MAX_CELL_DIGESTS`."""
        content = bytearray()
        async for row, digests in _iter_cell_digests(planned, self.grant.deferred_fields):
            if row in self.digests_by_row:
                content += b"".join(digests)
            if len(content) > MAX_CELL_DIGESTS * CELL_DIGEST_BYTES:
                return self.grant
        return self.grant.model_copy(update={"cell_digests": base64.b64encode(content).decode()})


async def authorize_import(
    ctx: WriteContext, change: Change, planned: PlannedBatches, deferred_fields: list[str], previous: ImportGrant
) -> ImportAuthorization:
    """Authorize `change`, which holds the `planned` rows. `previous` is the grant of an interrupted attempt.

    An earlier approval applies if the remaining rows change only approved values, from the same old values.
    """
    gate, journal = ctx.work.approval_gate, ctx.work.journal
    if previous.remaining_digest and not gate.has_unredeemed_approval:
        digests = await _compute_digests(planned, previous.deferred_fields)
        records, remaining_digest = change.get_existing_records(), _combine_digests(digests)
        has_approved_values = remaining_digest == previous.remaining_digest or await _has_approved_cells(
            planned, previous
        )
        if has_approved_values and records <= previous.get_records():
            gate.mark_change_approved(change.approval_key)
            journal.exempt_records |= records
            await authorize_change(ctx, change)  # The role's denials still apply.
            update = {"remaining_digest": remaining_digest, "cell_digests": ""}
            return ImportAuthorization(previous.model_copy(update=update), digests)

    await _authorize_with_earlier_attempts(ctx, change, previous)
    ids_by_model = group_ids_by_model(change.iter_record_changes())
    grant = ImportGrant(records={model: format_ranges(ids) for model, ids in ids_by_model.items()})
    if not gate.is_approved(change.approval_key):
        return ImportAuthorization(grant)
    digests = await _compute_digests(planned, deferred_fields)
    grant.remaining_digest, grant.deferred_fields = _combine_digests(digests), deferred_fields
    return ImportAuthorization(grant, digests)


async def _authorize_with_earlier_attempts(ctx: WriteContext, change: Change, previous: ImportGrant) -> None:
    """Authorize `change`, with `max_records` applied to its records and those of `previous` together."""
    journal = ctx.work.journal
    earlier_records = previous.get_records() - journal.counted_records
    journal.counted_records |= earlier_records
    await authorize_change(ctx, change)
    if previous.remaining_digest:  # Approved records don't count for the later steps of a batch.
        journal.counted_records -= earlier_records


async def _has_approved_cells(planned: PlannedBatches, grant: ImportGrant) -> bool:
    """Return whether `grant.cell_digests` has the digest of each cell of `planned`."""
    content = base64.b64decode(grant.cell_digests)
    approved = {content[index : index + CELL_DIGEST_BYTES] for index in range(0, len(content), CELL_DIGEST_BYTES)}
    async for _, digests in _iter_cell_digests(planned, grant.deferred_fields):
        if not approved.issuperset(digests):
            return False
    return True


async def _iter_cell_digests(
    planned: PlannedBatches, deferred_fields: list[str]
) -> AsyncIterator[tuple[int, list[bytes]]]:
    """Yield the first row number of each record, with a digest for its id, each changed value and each line."""
    async for records in planned:
        for rows, record_change in records:
            await yield_to_event_loop()
            ids, values, lines_by_field = _describe_input(record_change, deferred_fields)
            cells = [None, *values.items(), *((name, line) for name, lines in lines_by_field.items() for line in lines)]
            yield rows[0], [_hash_content([rows[0], ids, cell])[:CELL_DIGEST_BYTES] for cell in cells]


async def _compute_digests(planned: PlannedBatches, deferred_fields: list[str]) -> dict[int, int]:
    digests = {}
    async for records in planned:
        for rows, record_change in records:
            digests[rows[0]] = int.from_bytes(_hash_content([rows[0], _describe_input(record_change, deferred_fields)]))
    return digests


def _hash_content(content: object) -> bytes:
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).digest()


def _describe_input(record_change: RecordChange, deferred_fields: list[str]) -> tuple[list[int], Json, Json]:
    """Return the records of `record_change`, and the old and new values of the fields that the file sets."""
    names = (record_change.after.keys() & record_change.input_fields).difference(deferred_fields, record_change.lines)
    return (
        record_change.ids,
        {name: [record_change.after[name], *(row.get(name) for row in record_change.before)] for name in names},
        {
            name: [_describe_input(line, deferred_fields) for line in lines]
            for name, lines in record_change.lines.items()
        },
    )


def _combine_digests(digests_by_row: dict[int, int]) -> str:
    combined = 0
    for digest in digests_by_row.values():
        combined ^= digest
    return f"{combined:x}"
