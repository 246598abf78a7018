"""Builds the approval page for the remaining steps of a batch."""

from dataclasses import dataclass
from typing import Any, Self

from app.approvals.enforcement import check_odoo_permissions, collect_approval_reasons
from app.approvals.formatting import (
    ApprovalSection,
    DisplayRecord,
    DisplayValue,
    RecordFormatter,
    build_follow_up_sections,
    format_argument,
)
from app.approvals.page_preview import build_caller_sections
from app.approvals.sections import StepOutline
from app.approvals.summary import ApprovalSummary, build_approval_summary
from app.changes.authorization import ApprovalReason
from app.changes.change import Change
from app.mcp.batch.checks import check_reading_step, check_step, look_up_names
from app.mcp.batch.interference import may_alter_total
from app.mcp.batch.previews import StepPreview
from app.mcp.batch.references import Reference, ReferenceResolver, ReferenceTarget
from app.mcp.batch.steps import Batch
from app.mcp.batch.validation import get_input_records
from app.mcp.tools.methods import CallMethodArguments
from app.operations.name_lookups import NameLookup
from app.operations.wizards.primary_button import describe_primary_button
from app.storage import compute_digest

# An outline renders these parameters as its title, records and values, or omits them. Other parameters become text.
STRUCTURED_PARAMETERS = ("model", "ids", "id", "values", "records", "method", "fields", "context")
UNCOVERED_NOTE = "Its records or values are not known yet. If it then needs approval, you will be asked again."
STALE_TOTAL_NOTE = "The totals here don't include what the earlier steps do to the lines."


@dataclass(frozen=True)
class PageStep:
    """The part of the page that describes one step of `batch`."""

    batch: Batch
    preview: StepPreview
    lookups: list[NameLookup]  # For the input that the step's plan doesn't resolve.
    has_stale_total: bool

    @classmethod
    async def from_preview(cls, batch: Batch, preview: StepPreview, earlier: list[StepPreview]) -> Self:
        """Return the page step of `preview`, which follows `earlier`. Look up the names in its unplanned input."""
        has_unplanned_input = not preview.plan or preview.follow_up_arguments
        lookups = await look_up_names(preview.ctx, preview.step, preview.arguments) if has_unplanned_input else []
        return cls(batch, preview, lookups, any([await may_alter_total(other, preview) for other in earlier]))

    async def build_summary(self) -> ApprovalSummary:
        """Return the content for the approver. Raise if Odoo's access rights deny the step."""
        ctx, change = self.preview.ctx, self.preview.change
        if change:
            await check_odoo_permissions(ctx, change)
            summary = await build_approval_summary(ctx, change, await self._build_outline())
        else:
            fingerprint = compute_digest(self.preview.arguments.model_dump_json())
            summary = ApprovalSummary(sections=[self._build_undo_section()], rights=[], fingerprint=fingerprint)
        return summary.model_copy(
            update={"sections": await self._complete_sections(summary.sections, RecordFormatter(ctx))}
        )

    async def build_caller_sections(self) -> list[ApprovalSection]:
        """Return the content that a dry run gives to the caller. Raise if Odoo's access rights deny the step."""
        ctx, change = self.preview.ctx, self.preview.change
        if change:
            await check_odoo_permissions(ctx, change)
            sections = await build_caller_sections(ctx, change, await self._build_outline())
        else:
            sections = [self._build_undo_section()]
        sections = await self._complete_sections(sections, RecordFormatter(ctx, is_for_caller=True))
        return [section.model_copy(update={"step": self.preview.step.index + 1}) for section in sections]

    async def _complete_sections(
        self, sections: list[ApprovalSection], formatter: RecordFormatter
    ) -> list[ApprovalSection]:
        """Return `sections` with the step's notes, its follow-up arguments and its resolved names."""
        sections = [*sections, *build_follow_up_sections(self.preview.follow_up_arguments)]
        for section in sections[:1]:
            section.notes += self._build_notes()
            section.items[0].details += [*await self._describe_wizard_button(), *await self._format_names(formatter)]
        return sections

    async def _describe_wizard_button(self) -> list[DisplayValue]:
        ctx, arguments = self.preview.ctx, self.preview.arguments
        if not isinstance(arguments, CallMethodArguments):
            return []
        return await describe_primary_button(ctx, arguments.model, arguments.method, arguments.wizard.button)

    async def _format_names(self, formatter: RecordFormatter) -> list[DisplayValue]:
        records = {
            (lookup.name, (lookup.model, lookup.record_id))
            for lookup in self.lookups
            if lookup.name and lookup.record_id
        }
        return await formatter.format_resolved_names(records)

    def _build_notes(self) -> list[str]:
        if not can_be_covered(self.batch, self.preview):
            return [UNCOVERED_NOTE]
        notes = [
            f"As step {read_step.index + 1} finds it now. That step runs again after the changes before it, and this "
            "approval covers only what is listed here."
            for read_step in self.batch.list_pending_reads(self.preview.step)
        ]
        return [*notes, STALE_TOTAL_NOTE] if self.has_stale_total else notes

    def _build_undo_section(self) -> ApprovalSection:
        values = [format_argument("Change", vars(self.preview.arguments)["change"])]
        return ApprovalSection.from_records("Undo an earlier change", "", [DisplayRecord(name="", values=values)])

    async def _build_outline(self) -> StepOutline | None:
        if self.preview.plan:
            return None
        step, numbers = self.preview.step, {step.name: step.index + 1 for step in self.batch.steps}

        async def describe_reference(reference: Reference, target: ReferenceTarget) -> list[Any]:
            if resolved := self.preview.references.resolved.get((reference, target)):
                return resolved.values
            return [f"‹{reference.path or 'the records'} of step {numbers[reference.name]}›"]

        resolver = ReferenceResolver(self.batch.call.ctx, describe_reference)
        arguments = await resolver.resolve_arguments(step.raw_arguments, step.model)
        ids = arguments.get("ids") or arguments.get("id") or []
        descriptions = [item for item in (ids if isinstance(ids, list) else [ids]) if isinstance(item, str)]
        other_arguments = {name: value for name, value in arguments.items() if name not in STRUCTURED_PARAMETERS}
        return StepOutline(
            ", ".join(descriptions), get_input_records(arguments), other_arguments, self.batch.has_legacy_page
        )


async def build_page_steps(batch: Batch, previews: list[StepPreview]) -> list[PageStep]:
    """Return a page step for each of `previews`. A legacy page omits an unplanned undo."""
    page_steps: list[PageStep] = []
    for preview in previews:
        if preview.change or not batch.has_legacy_page:
            with preview.step.attribute_errors():
                page_steps.append(await PageStep.from_preview(batch, preview, [item.preview for item in page_steps]))
    return page_steps


async def check_remaining_steps(batch: Batch, page_steps: list[PageStep]) -> None:
    """Raise the error of the first remaining step that is certain to fail. `page_steps` has those that change data."""
    page_steps_by_index = {page_step.preview.step.index: page_step for page_step in page_steps}
    earlier: list[StepPreview] = []
    for step in batch.remaining_steps:
        with step.attribute_errors():
            if page_step := page_steps_by_index.get(step.index):
                await check_step(batch, page_step.preview, page_step.lookups, earlier)
                earlier.append(page_step.preview)
            else:
                await check_reading_step(batch, step, earlier)


def can_be_covered(batch: Batch, preview: StepPreview) -> bool:
    """Return False for an outline whose input comes from a domain, a file, an undo log or an unknown read result."""
    if preview.plan:
        return True
    change_names = {step.name for step in batch.steps if step.changes_data}
    has_known_input = all(reference.name in change_names for reference in preview.references.unresolved)
    return bool(preview.change) and preview.step.has_explicit_targets and has_known_input


def list_changes(previews: list[StepPreview]) -> list[Change]:
    """Return the first change of each of `previews` that has one."""
    return [preview.change for preview in previews if preview.change]


async def collect_batch_reasons(batch: Batch, changes: list[Change]) -> list[ApprovalReason]:
    """Return the reasons why `changes` need approval, together with the steps that `batch` has completed."""
    return await collect_approval_reasons(batch.call.write_ctx, changes, batch.call.work.journal.create_step_journal())
