"""Requests one approval for the remaining steps of a batch, and limits each step to what the page displayed."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from app.approvals.enforcement import require_approval
from app.approvals.summary import ApprovalRequiredError, ApprovalSummary
from app.approvals.undo_limits import apply_undo_limits
from app.changes.authorization import ApprovalReason, find_rule_reasons
from app.context.approval_gate import ApprovedScope
from app.errors import InvalidInputError, NotFoundError
from app.mcp.arguments import Arguments
from app.mcp.batch.coverage import ApprovedStep, ArgumentMatcher
from app.mcp.batch.early_approval import find_early_reasons
from app.mcp.batch.outcomes import ResolvedReference
from app.mcp.batch.page import (
    PageStep,
    build_page_steps,
    can_be_covered,
    check_remaining_steps,
    collect_batch_reasons,
    list_changes,
)
from app.mcp.batch.previews import StepPreview, preview_changes, preview_reads, preview_step
from app.mcp.batch.references import FILE_PATH
from app.mcp.batch.steps import Batch, Step


@dataclass
class BatchApproval:
    """The approval state of one run of `batch`."""

    batch: Batch
    _approved_steps: dict[int, ApprovedStep] = field(default_factory=dict)  # By step index.
    _is_redeemed: bool = False

    async def redeem_approval(self) -> None:
        """Consume the call's approval. Raise unless the remaining steps still have the approved page."""
        page_steps = await build_page_steps(self.batch, await preview_changes(self.batch))
        summaries = await _build_summaries(page_steps)
        ctx = self.batch.call.write_ctx
        require_approval(ctx, ApprovalSummary.from_steps(summaries), [])
        self._is_redeemed = True
        for page_step in page_steps:
            summary = summaries[page_step.preview.step.index]
            approved = ApprovedStep(page_step, self._build_scope(page_step.preview, summary), summary.fingerprint)
            self._approved_steps[page_step.preview.step.index] = approved
        await apply_undo_limits(ctx, list_changes([step.preview for step in page_steps if step.preview.plan]))

    async def check_before_first_change(self) -> None:
        """Request approval now if the remaining steps are already known to require it.

        A step that resumes from its own checkpoint, such as an import, may still have an approval, and asks by itself.
        """
        if self._is_redeemed or self.batch.checkpoint.within or len(self.batch.remaining_changes) < 2:
            return
        await preview_reads(self.batch)
        first_step, *later_steps = self.batch.remaining_changes
        previews = [await preview_step(self.batch, first_step, should_plan=not first_step.is_simple)]
        previews += [await preview_step(self.batch, step) for step in later_steps]
        if reasons := await find_early_reasons(self.batch, previews):
            if first_step.is_simple:  # Only the page needs its plan.
                previews[0] = await preview_step(self.batch, first_step)
            await self._raise_approval_required(previews, reasons)

    async def request_approval(self, reasons: list[ApprovalReason]) -> None:
        """Raise `ApprovalRequiredError` with a page for all remaining steps, since the next step has `reasons`."""
        await preview_reads(self.batch)
        try:
            await self._raise_approval_required(await preview_changes(self.batch), reasons)
        except ApprovalRequiredError as error:
            if not self._is_redeemed:
                raise
            explanation = (
                f"Step {self.batch.next_index + 1} asks again, because the approved page didn't show the records and "
                "values that it has now"
            )
            error.review.reasons.insert(0, explanation)
            raise error.with_message(f"{explanation}. {error}", summary=error.review.headline) from None

    async def resolve_scope(
        self, step: Step, arguments: Arguments, references: list[ResolvedReference]
    ) -> ApprovedScope:
        """Return the approved scope of `step`, given its `arguments` and the `references` resolved in them.

        Arguments that the page displayed as text are approved only if they still give the same records and values.
        """
        approved = self._approved_steps.get(step.index)
        if approved is None:
            return ApprovedScope()
        scope = approved.scope
        if scope.has_displayed_arguments:
            matcher = ArgumentMatcher(self.batch, self._approved_steps)
            planned_scope = replace(scope, has_displayed_arguments=False) if scope.effects else ApprovedScope()
            scope = approved.scope = await matcher.narrow_scope(approved, arguments, references) or planned_scope
        if scope.effects:  # A message's first change is its attachment, which identifies the record only by value.
            targets = {(step.model, record_id) for record_id in arguments.get_audit_target().ids}
            return replace(scope, records=scope.records | targets)
        return scope

    def restrict_remaining_scopes(self) -> None:
        """Restrict the approval after a step has made a change that the page did not display.

        That change may have renamed a record that displayed arguments name, or altered the total of an invoice that a
        later button posts. So only planned changes stay approved, and each must still match its whole summary.
        """
        self._approved_steps = {index: step for index, step in self._approved_steps.items() if step.scope.effects}
        for step in self._approved_steps.values():
            step.scope = replace(step.scope, required_fingerprint=step.fingerprint, has_displayed_arguments=False)

    async def _raise_approval_required(self, previews: list[StepPreview], step_reasons: list[ApprovalReason]) -> None:
        call = self.batch.call
        self.batch.checkpoint.set_job_checkpoint(call.work.job)
        page_steps = await build_page_steps(self.batch, previews)
        await check_remaining_steps(self.batch, page_steps)
        reasons = await collect_batch_reasons(self.batch, list_changes(previews))
        hints = {reason.resolution_hint for reason in reasons}
        reasons += [reason for reason in step_reasons if reason.resolution_hint not in hints]
        await self._retain_files()
        require_approval(call.write_ctx, ApprovalSummary.from_steps(await _build_summaries(page_steps)), reasons)

    async def _retain_files(self) -> None:
        """Resolve the files that the remaining steps refer to, so that the approval request stores a copy of each."""
        required_names = {name for step in self.batch.remaining_steps for name in step.file_dependencies}
        for name, outcome in self.batch.get_outcomes().items():
            if name in required_names and FILE_PATH in outcome.result:
                with suppress(InvalidInputError, NotFoundError):  # The step that uses the file reports this error.
                    await self.batch.call.file_store.resolve_url(outcome.result[FILE_PATH]["url"])

    def _build_scope(self, preview: StepPreview, summary: ApprovalSummary) -> ApprovedScope:
        if not (preview.change and can_be_covered(self.batch, preview)):
            return ApprovedScope()
        records = frozenset(preview.change.get_existing_records())
        if preview.plan:
            return ApprovedScope(records, summary.effects, has_displayed_arguments=bool(preview.follow_up_arguments))
        # The `max_records` reason is excluded, since the approval exempts only the displayed `records` from that limit.
        texts = frozenset(reason.text for reason in find_rule_reasons(preview.ctx.policy, preview.change))
        return ApprovedScope(records, reasons=texts, has_displayed_arguments=True)


async def _build_summaries(page_steps: list[PageStep]) -> dict[int, ApprovalSummary]:
    return {page_step.preview.step.index: await page_step.build_summary() for page_step in page_steps}
