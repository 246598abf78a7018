"""The journal of the changes that one call has made in Odoo."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from app import Json
from app.context.commit_log import CommitLog
from app.context.sent_mail import SentMessage
from app.context.undo_log import UndoLog


class JournalEntry(NamedTuple):
    """One action, such as "create" or "write", on the records `ids` of `model`."""

    model: str
    action: str
    ids: list[int]
    is_side_effect: bool = False  # True if the records changed as a side effect of a change to the target records.


@dataclass
class ChangeJournal:
    """The writes of one call. The call's result, audit log line, job and undo log are built from this journal."""

    entries: list[JournalEntry] = field(default_factory=list)  # Committed, or sent with an unknown outcome.
    unconfirmed_count: int = 0  # The number of trailing entries that Odoo has not confirmed.
    undo_log: UndoLog = field(default_factory=UndoLog)
    commit_log: CommitLog | None = None  # None for a preview or a resource, which sends no persistent request.
    # The (model, id) pairs that count towards `max_records` so far.
    counted_records: set[tuple[str, int]] = field(default_factory=set)
    # The (model, id) pairs exempt from `max_records`: created by an earlier batch step, listed on an approved page,
    # or holding a wizard's input.
    exempt_records: set[tuple[str, int]] = field(default_factory=set)
    button: str = ""  # The name or label of the pressed button, from Odoo's view.
    not_stored: list[Json] = field(default_factory=list)
    sent_messages: list[SentMessage] = field(default_factory=list)

    @property
    def change_id(self) -> str:
        """The id of the undo log, which is assigned before the first write."""
        return self.commit_log.change_id if self.commit_log else ""

    def create_step_journal(self) -> ChangeJournal:
        """Return a journal for the next batch step that shares the logs and `counted_records` with this journal."""
        return ChangeJournal(
            undo_log=self.undo_log,
            commit_log=self.commit_log,
            counted_records=self.counted_records,
            exempt_records=self.get_created_records(),
        )

    def get_created_records(self) -> set[tuple[str, int]]:
        """Return the (model, id) of each record that `entries` created."""
        creations = (entry for entry in self.entries if entry.action == "create")
        return {(entry.model, record_id) for entry in creations for record_id in entry.ids}

    def get_ids(self, model: str) -> list[int]:
        """Return the distinct record ids of `model` in `entries`, in order of first occurrence."""
        entries = (entry for entry in self.entries if entry.model == model)
        return list(dict.fromkeys(record_id for entry in entries for record_id in entry.ids))

    def summarize(self) -> list[Json]:
        """Return `entries` grouped by model and action, as `summarize_entries` formats them."""
        return summarize_entries(self.entries)

    def summarize_commits(self) -> Json:
        """Return a summary with the confirmed entries under `committed` and the unconfirmed under `unknown`."""
        confirmed_count = len(self.entries) - self.unconfirmed_count
        return {
            "committed": summarize_entries(self.entries[:confirmed_count]),
            "unknown": summarize_entries(self.entries[confirmed_count:]),
        }


def summarize_entries(entries: Iterable[JournalEntry]) -> list[Json]:
    """Group `entries` by model and action. The ids are formatted as ranges, so that the summary fits a log line."""
    ids_by_action: dict[tuple[str, str], list[int]] = defaultdict(list)
    for entry in entries:
        ids_by_action[entry.model, entry.action] += entry.ids
    return [
        {"model": model, "action": action, "ids": format_ranges(ids)} for (model, action), ids in ids_by_action.items()
    ]


def format_ranges(numbers: Iterable[int]) -> str:
    """Format `numbers` as sorted ranges, such as "2-1001, 1005"."""
    return format_merged_ranges(range(number, number + 1) for number in numbers)


def format_merged_ranges(ranges: Iterable[range]) -> str:
    """Format `ranges` as text such as "2-1001, 1005", merging overlapping and adjacent ranges."""
    merged: list[list[int]] = []
    for first, last in sorted((numbers[0], numbers[-1]) for numbers in ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(last, merged[-1][1])
        else:
            merged.append([first, last])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in merged)


def parse_ranges(text: str) -> Iterator[range]:
    """Yield the ranges of a `text` that `format_merged_ranges` produced."""
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", text):
        yield range(int(first), int(last or first) + 1)
