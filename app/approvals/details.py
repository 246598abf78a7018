"""Extracts the content of an approval page that its fingerprint doesn't cover."""

from datetime import datetime

from app.approvals.formatting import ApprovalSection
from app.context.approval_gate import DisplayedDatetime, PageDetails


def extract_page_details(sections: list[ApprovalSection]) -> PageDetails | None:
    """Return the `details` and the new datetimes of `sections`, or None for a page that release 2.0.0 stored."""
    texts, datetimes = [], []
    for section in sections:
        if section.built_at is None:
            return None
        for record in section.items:
            texts += [(detail.label, detail.before, detail.after) for detail in record.details if not detail.is_time]
            datetimes += [
                DisplayedDatetime(datetime.fromisoformat(value.after).timestamp(), section.built_at)
                for value in (*record.values, *record.details)
                if value.is_time and value.after
            ]
    return PageDetails(texts, datetimes)
