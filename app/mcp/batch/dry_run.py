"""The dry run of a batch, which returns the content of its approval page."""

from typing import Any

from app.approvals.page_preview import format_sections
from app.changes.change import Change
from app.mcp.batch.page import build_page_steps, check_remaining_steps, collect_batch_reasons, list_changes
from app.mcp.batch.previews import StepPreview, preview_changes, preview_reads
from app.mcp.batch.runner import run_leading_reads
from app.mcp.batch.steps import Batch
from app.mcp.tools.methods import CallMethodArguments
from app.operations.plan import PagePreviewResult


class BatchPreviewResult(PagePreviewResult):
    """The result of a dry run of `odoo_batch`."""

    steps: list[Any] = []
    """The results of the reading steps before the first change"""


async def preview_batch(batch: Batch) -> BatchPreviewResult:
    """Run the reading steps before the first change, and preview the remaining steps."""
    await run_leading_reads(batch)
    await preview_reads(batch)
    previews = await preview_changes(batch)
    page_steps = await build_page_steps(batch, previews)
    await check_remaining_steps(batch, page_steps)
    sections = [section for page_step in page_steps for section in await page_step.build_caller_sections()]
    changes = [*list_changes(previews), *[change for preview in previews for change in await _predict_changes(preview)]]

    steps = [outcome.result for outcome in batch.checkpoint.done]
    result = BatchPreviewResult(steps=steps, page=format_sections(sections))
    result.mark_dry_run(batch.call.ctx, await collect_batch_reasons(batch, changes))
    if unplanned := ", ".join(f"steps[{preview.step.index}]" for preview in previews if not preview.plan):
        result.unchecked += f" Checked only by their arguments, and judged again when they are reached: {unplanned}."
    return result


async def _predict_changes(preview: StepPreview) -> list[Change]:
    """Return the submission of the wizard that the step's button opens, if it can be predicted."""
    if preview.plan:
        return preview.plan.predicted_changes
    if isinstance(preview.arguments, CallMethodArguments) and preview.arguments.wizard.button:
        return await (await preview.arguments.load_wizard_outline(preview.ctx)).build_submission()
    return []
