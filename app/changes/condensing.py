"""Condenses the record changes of a large import to a few that give the same results in every policy check."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from app.changes.change import RecordChange


def condense_record_changes(record_changes: Iterable[RecordChange]) -> list[RecordChange]:
    """Merge the `record_changes` that differ only in their records and values, and likewise their descendants.

    A merged change has the ids and the field names of its whole group, but only one example of each value.
    """
    groups: dict[Hashable, list[RecordChange]] = defaultdict(list)
    for record_change in record_changes:
        groups[_get_policy_key(record_change)].append(record_change)
    return [_merge_group(group) for group in groups.values()]


def _get_policy_key(record_change: RecordChange) -> Hashable:
    return (
        record_change.model,
        record_change.action,
        record_change.related_field,
        record_change.restrictions,
        record_change.approval_reason,
        record_change.covered_actions,
        record_change.after.get("company_id"),
        bool(record_change.ids),
        bool(record_change.before),
    )


def _merge_group(group: list[RecordChange]) -> RecordChange:
    lines_by_field: dict[str, list[RecordChange]] = defaultdict(list)
    for record_change in group:
        for name, lines in record_change.lines.items():
            lines_by_field[name] += lines
    side_effects = (side_effect for record_change in group for side_effect in record_change.side_effects)
    return replace(
        group[0],
        ids=list(dict.fromkeys(record_id for record_change in group for record_id in record_change.ids)),
        after={name: value for record_change in group for name, value in record_change.after.items()},
        lines={name: condense_record_changes(lines) for name, lines in lines_by_field.items()},
        side_effects=tuple(condense_record_changes(side_effects)),
    )
