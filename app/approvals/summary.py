"""The summary of a change that an approver sees, with the permissions that the approver needs."""

import asyncio
from dataclasses import dataclass, field

import orjson
import pydantic
from pydantic import BaseModel

from app.approvals.formatting import ApprovalSection
from app.approvals.listing import SectionAccumulator
from app.approvals.sections import SectionBuilder, StepOutline, is_wizard_button_call
from app.changes.authorization import ApprovalReason
from app.changes.change import Change, ChangeKind, FullContent, RecordChange
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import NeedsApprovalError
from app.odoo.metadata import has_model_access
from app.rows.snapshots import take_snapshot
from app.schema.views import load_view_or_empty
from app.storage import compute_digest

WRITE_OPERATIONS = ("create", "write", "unlink")
MAX_INLINE_RECORDS = 2000  # If a section has more, the page shows samples, and offers all records as downloads.


class RequiredPermission(BaseModel):
    """An operation on `model` that the approver must have access rights for in Odoo."""

    model: str
    operation: str
    ids: set[int] = set()
    fields: set[str] = set()
    buttons: set[str] = set()
    companies: set[int] = set()


class ApprovalSummary(BaseModel):
    """The stored content of an approval page."""

    reasons: list[str] = []
    sections: list[ApprovalSection]
    rights: list[RequiredPermission]
    fingerprint: str  # A digest of the displayed values, and of each record's `write_date`.
    # A digest of the records that the displayed wizard input names. Empty if the approval covers no wizard input.
    input_fingerprint: str = ""
    # A digest of each record and its new values. The digests are recomputed on each run, and are not persisted.
    effects: frozenset[str] = pydantic.Field(frozenset(), exclude=True)

    @property
    def headline(self) -> str:
        """A one-line summary for the agent. The line contains no record data."""
        titles = (section.title for section in self.sections[:3] if section.verb != "With")
        return f"{'; '.join(titles)}. {'. '.join(self.reasons)}."

    @classmethod
    def from_steps(cls, summaries: dict[int, ApprovalSummary]) -> ApprovalSummary:
        """Return the summary of a batch, given the `summaries` of its steps by step index."""
        sections, permissions = [], []
        for index, summary in summaries.items():
            sections += [section.model_copy(update={"step": index + 1}) for section in summary.sections]
            permissions += summary.rights
        fingerprint = compute_digest(" ".join(summary.fingerprint for summary in summaries.values()))
        return cls(sections=sections, rights=permissions, fingerprint=fingerprint)


class ApprovalRequiredError(NeedsApprovalError):
    """Raised when a change requires approval. `review` is the summary to store for the approval page."""

    def __init__(self, message: str, summary: ApprovalSummary, reasons: list[ApprovalReason]) -> None:
        self.review = summary.model_copy(update={"reasons": [reason.text for reason in reasons]})
        self.reasons = reasons
        super().__init__(message, summary=self.review.headline)


async def build_approval_summary(
    ctx: WriteContext, change: Change, outline: StepOutline | None = None
) -> ApprovalSummary:
    """Return the summary of `change`. If `outline` is set, `change` holds only models, actions and literal ids."""
    if not change.record_changes:  # An approved import or undo whose records already have the new values.
        return ApprovalSummary(sections=[], rights=[], fingerprint=compute_digest(""))
    if change.full_content:
        return await _build_chunked_summary(ctx, change, change.full_content)
    if change.kind is ChangeKind.STANDARD:
        ctx.policy.check_record_count(len(change.record_changes))
    summary = await _build_full_summary(ctx, change, outline)
    if any(len(section.items) > MAX_INLINE_RECORDS for section in summary.sections):
        accumulator = SectionAccumulator()
        await asyncio.to_thread(accumulator.add_sections, summary.sections)
        summary.sections = accumulator.build_sections()
    return summary


async def _build_full_summary(ctx: WriteContext, change: Change, outline: StepOutline | None = None) -> ApprovalSummary:
    ctx = ctx.with_odoo_context(change.context)
    builder = SectionBuilder(ctx)
    await (builder.add_outline(change, outline) if outline else builder.add_change(change))
    sections = await builder.build_sections()
    permissions = await _find_required_permissions(ctx, change)
    return ApprovalSummary(
        sections=sections,
        rights=permissions,
        fingerprint=await _compute_fingerprint(ctx, sections, permissions),
        effects=builder.get_effects(),
    )


async def _build_chunked_summary(ctx: WriteContext, change: Change, content: FullContent) -> ApprovalSummary:
    """Return the summary of `change`, holding only one chunk of its `content` uncompressed at a time."""
    accumulator, collector = SectionAccumulator(), _PermissionCollector()
    fingerprints, effects = [], []
    async for record_changes in content.iter_chunks():
        await ctx.work.job.save_and_check_interruption()
        summary = await _build_full_summary(ctx, change.build_transaction(record_changes))
        await asyncio.to_thread(accumulator.add_sections, summary.sections)
        collector.merge_permissions(summary.rights)
        fingerprints.append(summary.fingerprint)
        effects.append(compute_digest(" ".join(sorted(summary.effects))))
    return ApprovalSummary(
        sections=accumulator.build_sections(),
        rights=list(collector.permissions.values()),
        fingerprint=compute_digest(" ".join(fingerprints)),
        effects=frozenset([compute_digest(" ".join(effects))]),
    )


async def _compute_fingerprint(
    ctx: CallContext, sections: list[ApprovalSection], permissions: list[RequiredPermission]
) -> str:
    """Return a digest of `sections` and of the `write_date` of each record in `permissions`.

    Pending approval requests store the digest, so the hashed data must not change between releases.
    """
    displayed = []
    for section in sections:
        for item in section.items:
            # Datetimes are omitted, since the input "now" resolves to a later time when the approved call runs.
            values = [value.model_dump() for value in item.values if not value.is_time]
            displayed.append((section.verb, item.name, values))
    record_sets = [(permission.model, frozenset(permission.ids)) for permission in permissions]
    snapshots = {(model, ids): await take_snapshot(ctx, model, ids, ["write_date"]) for model, ids in set(record_sets)}
    write_dates = [sorted(snapshots[record_set].items()) for record_set in record_sets]
    return compute_digest(orjson.dumps([displayed, write_dates], option=orjson.OPT_SORT_KEYS).decode())


@dataclass
class _PermissionCollector:
    permissions: dict[tuple[str, str], RequiredPermission] = field(default_factory=dict)

    def require_operation(self, model: str, operation: str) -> RequiredPermission:
        return self.permissions.setdefault((model, operation), RequiredPermission(model=model, operation=operation))

    def merge_permissions(self, permissions: list[RequiredPermission]) -> None:
        for permission in permissions:
            merged = self.require_operation(permission.model, permission.operation)
            merged.ids |= permission.ids
            merged.fields |= permission.fields
            merged.companies |= permission.companies

    def add_record_change(self, record_change: RecordChange) -> None:
        operation = record_change.action if record_change.action in WRITE_OPERATIONS else "write"
        permission = self.require_operation(record_change.model, operation)
        permission.ids.update(record_change.ids)
        permission.fields.update(record_change.after)
        if company_id := (record_change.form_values | record_change.values).get("company_id"):
            permission.companies.add(company_id)
        self.require_operation(record_change.model, "read").ids.update(record_change.ids)
        for line in record_change.iter_lines():
            self.add_record_change(line)

    def add_wizard(self, change: Change) -> None:
        self.require_operation(change.model, "create")
        if (active_model := change.context.get("active_model", change.model)) != change.model:
            self.require_operation(active_model, "write").ids.update(change.context.get("active_ids", ()))

    def add_side_effects(self, change: Change, *, is_wizard: bool) -> None:
        for parent in change.iter_record_changes():
            for side_effect in (side_effect for side_effect in parent.side_effects if side_effect.ids):
                # Odoo applies implicit side effects regardless of access rights, so these need only read access.
                needs_write = (is_wizard or bool(side_effect.before)) and side_effect.action in WRITE_OPERATIONS
                operation = side_effect.action if needs_write else "read"
                self.require_operation(side_effect.model, operation).ids.update(side_effect.ids)


async def _find_required_permissions(ctx: CallContext, change: Change) -> list[RequiredPermission]:
    """Return the permissions required to apply `change` and to read the other records on the approval page."""
    collector = _PermissionCollector()
    is_wizard = await is_wizard_button_call(ctx, change)
    if is_wizard:
        collector.add_wizard(change)
    else:
        for record_change in change.record_changes:
            collector.add_record_change(record_change)
        button_names = {button.name for button in (await load_view_or_empty(ctx, change.model)).buttons}
        if pressed := button_names & {record_change.action for record_change in change.record_changes}:
            collector.require_operation(change.model, "write").buttons = pressed
    collector.add_side_effects(change, is_wizard=is_wizard)
    return [
        permission
        for permission in collector.permissions.values()
        if await has_model_access(ctx.odoo, permission.model, permission.operation)
    ]
