"""Estimates the external emails of a change from what the same operation has sent for the caller before.

An operation is a model and an action. Its samples also have the saved fields, since a write of one field may send an
email while a write of another field doesn't.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations_with_replacement

from app.approvals.mail_observer import can_cause_mail
from app.approvals.summary import WRITE_OPERATIONS
from app.changes.change import Change, RecordChange
from app.context.unit_of_work import WriteContext
from app.storage.mail_history import EmailSample


async def estimate_external_emails(ctx: WriteContext, change: Change) -> int:
    """Return the expected emails of `change` beyond those that `predict_external_emails` finds."""
    if not await can_cause_mail(ctx, change):
        return 0
    actions = {record_change.action for record_change in change.record_changes}
    samples = {action: await ctx.mail_history.get_samples(change.model, action) for action in actions}
    if not any(samples.values()):
        return 0
    workload = await _measure_workload(change)
    return sum(
        math.ceil(compute_email_rate(samples.get(action, []), workload.fields[action]) * record_count)
        for action, record_count in workload.record_counts.items()
    )


async def record_email_sample(ctx: WriteContext, change: Change, email_count: int) -> None:
    """Store that the transaction `change` sent `email_count` unpredicted external emails."""
    workload = await _measure_workload(change)
    for action, record_count in workload.record_counts.items():
        sample = EmailSample(fields=workload.fields[action], record_count=record_count, email_count=email_count)
        await ctx.mail_history.add_sample(change.model, action, sample)


def compute_email_rate(samples: list[EmailSample], fields: Set[str]) -> Fraction:
    """Return the mean emails per record of the `samples` that share a trigger with `fields`, or 0.

    A trigger is the field set of a sample with emails, or the common fields of two such samples. So an unrelated field
    in each call doesn't make the operation a new one.
    """
    field_sets = {sample.fields for sample in samples if sample.email_count}
    triggers = {first & second for first, second in combinations_with_replacement(field_sets, 2)}
    triggers = {trigger for trigger in triggers if trigger and trigger <= fields}
    matches = [sample for sample in samples if any(trigger <= sample.fields for trigger in triggers)]
    return Fraction(sum(match.email_count for match in matches), sum(match.record_count for match in matches) or 1)


@dataclass
class _Workload:
    """The number of records and the saved fields of a change, by action. A method's name stands for its fields."""

    record_counts: Counter[str] = field(default_factory=Counter)
    fields: dict[str, frozenset[str]] = field(default_factory=lambda: defaultdict(frozenset))

    def add_record_changes(self, change: Change, record_changes: Iterable[RecordChange]) -> None:
        """Add `record_changes` of `change`. A wizard counts the records on which it was opened."""
        min_count = max(1, len(change.get_active_ids())) if change.request else 1
        for record_change in record_changes:
            action, after = record_change.action, record_change.after
            if change.request or after or not record_change.ids:
                self.record_counts[action] += max(len(record_change.ids), min_count)
                self.fields[action] |= _get_saved_fields(record_change) or {action}


def _get_saved_fields(record_change: RecordChange) -> Set[str]:
    """Return the changed input fields of a create or a write. For an undo, return all changed fields."""
    names = record_change.after.keys() if record_change.action in WRITE_OPERATIONS else set[str]()
    return names & set(record_change.input_fields) or names


async def _measure_workload(change: Change) -> _Workload:
    workload = _Workload()
    if change.full_content:
        async for chunk in change.full_content.iter_chunks():
            workload.add_record_changes(change, chunk)
    else:
        workload.add_record_changes(change, change.record_changes)
    return workload
