"""The content of an approval page in the form that a dry run returns."""

from app import Json
from app.approvals.formatting import ApprovalSection, DisplayRecord
from app.approvals.sections import SectionBuilder, StepOutline
from app.approvals.visible_text import reveal_characters
from app.changes.change import Change
from app.context.unit_of_work import WriteContext

MAX_PREVIEW_RECORDS = 20  # For each section.


async def build_caller_sections(
    ctx: WriteContext, change: Change, outline: StepOutline | None = None
) -> list[ApprovalSection]:
    """Return the sections of the page for `change`, without the records and fields that the caller may not read."""
    builder = SectionBuilder(ctx.with_odoo_context(change.context), is_for_caller=True)
    if change.full_content:
        await builder.add_change(change.build_transaction(await anext(change.full_content.iter_chunks())))
    else:
        await (builder.add_outline(change, outline) if outline else builder.add_change(change))
    sections = await builder.build_sections()
    if change.full_content:
        sections[0].notes.append("These are only the first rows of the file.")
    return sections


def format_sections(sections: list[ApprovalSection]) -> list[Json]:
    """Return each of `sections` with its `title`, and with any `notes`, `records` and `more_records`."""
    return [_omit_empty_values(_format_section(section)) for section in sections]


def _format_section(section: ApprovalSection) -> Json:
    return {
        "title": section.title,
        "notes": section.notes,
        "records": list(filter(None, map(_format_record, section.items[:MAX_PREVIEW_RECORDS]))),
        "more_records": max(section.record_count - MAX_PREVIEW_RECORDS, 0),
    }


def _format_record(record: DisplayRecord) -> Json:
    lines = [value.format_line() for value in (*record.values, *record.details)]
    return _omit_empty_values({"name": reveal_characters(record.name), "values": lines})


def _omit_empty_values(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}
