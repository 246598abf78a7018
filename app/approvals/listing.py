"""Accumulates the sections of a very large change in bounded memory: exact totals, a sample, and compressed records."""

import zlib
from itertools import accumulate

from pydantic import TypeAdapter

from app.approvals.formatting import ApprovalSection, DisplayRecord, DisplayValue, RecordListing, merge_display_values

MAX_SAMPLE_RECORDS = 100
MAX_SAMPLE_BYTES = 256 * 1024
RECORDS_ADAPTER = TypeAdapter(list[DisplayRecord])


class SectionAccumulator:
    """Merges the sections of the chunks of one change."""

    def __init__(self) -> None:
        self._sections: dict[tuple[str, str], tuple[ApprovalSection, RecordListing]] = {}  # By verb and model label.

    def add_sections(self, sections: list[ApprovalSection]) -> None:
        """Add the `sections` of the next chunk."""
        for section in sections:
            if (key := (section.verb, section.kind)) not in self._sections:
                self._sections[key] = section.model_copy(update={"items": []}), RecordListing()
            merged, listing = self._sections[key]
            if len(merged.items) == listing.record_count:  # Otherwise the sample is already full.
                merged.items = _select_sample(merged.items + section.items)
            listing.record_count += len(section.items)
            listing.fields = _merge_field_summaries(listing.fields + section.summarize_fields())
            listing.chunks.append(zlib.compress(RECORDS_ADAPTER.dump_json(section.items)))
            listing.chunk_count += 1

    def build_sections(self) -> list[ApprovalSection]:
        """Return the merged sections. A section has a `listing` only if its sample omits records."""
        return [
            section.model_copy(update={"listing": listing}) if len(section.items) < listing.record_count else section
            for section, listing in self._sections.values()
        ]


def decompress_records(chunk: bytes) -> list[DisplayRecord]:
    """Return the records of one of `RecordListing.chunks`."""
    return RECORDS_ADAPTER.validate_json(zlib.decompress(chunk))


def _select_sample(records: list[DisplayRecord]) -> list[DisplayRecord]:
    """Return the first `records` that are within the sample limits, and at least one."""
    total_sizes = accumulate(len(record.model_dump_json()) for record in records[:MAX_SAMPLE_RECORDS])
    return records[: max(1, sum(size <= MAX_SAMPLE_BYTES for size in total_sizes))]


def _merge_field_summaries(summaries: list[tuple[DisplayValue, int]]) -> list[tuple[DisplayValue, int]]:
    merged: dict[str, tuple[DisplayValue, int]] = {}
    for value, count in summaries:
        earlier_value, earlier_count = merged.get(value.label, (value, 0))
        merged[value.label] = merge_display_values(value.label, [earlier_value, value]), earlier_count + count
    return list(merged.values())
