"""Stores the planned records of an import in compressed batches, so that a large file doesn't exhaust memory."""

import asyncio
import pickle
import zlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from app.changes.change import RecordChange
from app.utils.concurrency import iter_batches

ROWS_PER_CHUNK = 1000


class PlannedRecord(NamedTuple):
    """The planned change to one record, and its row numbers in the file."""

    rows: range
    record_change: RecordChange


class PlannedBatches:
    """Planned records in batches of at least `batch_row_count` rows. All batches except the last are compressed."""

    def __init__(self, batch_row_count: int) -> None:
        self.created_count = self.updated_count = 0
        self._batch_row_count = batch_row_count
        self._compressed_batches: list[bytes] = []
        self._last_batch: list[PlannedRecord] = []

    def __len__(self) -> int:
        return self.created_count + self.updated_count

    async def add_records(self, records: list[PlannedRecord]) -> None:
        """Append `records`. If the last batch is full, first compress that batch and start a new batch."""
        if sum(len(record.rows) for record in self._last_batch) >= self._batch_row_count:
            self._compressed_batches.append(await asyncio.to_thread(_compress_batch, self._last_batch))
            self._last_batch = []
        self._last_batch += records
        updated_count = sum(bool(record_change.ids) for _, record_change in records)
        self.created_count += len(records) - updated_count
        self.updated_count += updated_count

    async def __aiter__(self) -> AsyncIterator[list[PlannedRecord]]:
        for compressed_batch in self._compressed_batches:
            yield await asyncio.to_thread(_decompress_batch, compressed_batch)
        yield self._last_batch

    async def iter_chunks(self) -> AsyncIterator[list[RecordChange]]:
        """Yield the record changes in chunks of up to `ROWS_PER_CHUNK` rows."""
        async for records in self:
            for chunk in iter_batches(records, lambda record: len(record.rows), ROWS_PER_CHUNK):
                yield [record.record_change for record in chunk]


def _compress_batch(records: list[PlannedRecord]) -> bytes:
    return zlib.compress(pickle.dumps(records), level=1)


def _decompress_batch(compressed_batch: bytes) -> list[PlannedRecord]:
    records: list[PlannedRecord] = pickle.loads(zlib.decompress(compressed_batch))
    return records
