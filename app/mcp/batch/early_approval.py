"""Decides whether a batch asks for approval before its first change, or only when it reaches the step that needs it."""

from app.changes.authorization import ApprovalReason, find_rule_reasons
from app.mcp.batch.interference import may_alter_read, may_alter_total
from app.mcp.batch.page import can_be_covered, collect_batch_reasons, list_changes
from app.mcp.batch.previews import StepPreview
from app.mcp.batch.steps import Batch


async def find_early_reasons(batch: Batch, previews: list[StepPreview]) -> list[ApprovalReason]:
    """Return the reasons for which to ask before the first of several remaining changes, given their `previews`.

    An approval wouldn't survive a step that the page can't predict, so that step and the later ones ask when they are
    reached. They still count towards the limits. An outlined first step asks by itself, before it writes.
    """
    counted_previews = [preview for preview in previews if not _has_altered_read(batch, preview, previews)]
    reasons = await collect_batch_reasons(batch, list_changes(counted_previews))
    if not reasons:
        return []
    early_previews = previews[0 if previews[0].plan else 1 : await _count_predictable_steps(batch, previews)]
    if _find_own_reasons(set(counted_previews) - set(early_previews)).issuperset(reasons):
        return await collect_batch_reasons(batch, list_changes(early_previews))
    return reasons


def _find_own_reasons(previews: set[StepPreview]) -> set[ApprovalReason]:
    """Return the reasons that each of `previews` has regardless of the other steps."""
    return {
        reason
        for preview in previews
        if preview.change
        for reason in find_rule_reasons(preview.ctx.policy, preview.change)
    }


async def _count_predictable_steps(batch: Batch, previews: list[StepPreview]) -> int:
    """Return the number of leading `previews` that a page can show as they will run."""
    for index, preview in enumerate(previews):
        has_unknown_input = preview.references.unresolved and not can_be_covered(batch, preview)
        if has_unknown_input or _has_altered_read(batch, preview, previews):
            return index
        if any([await may_alter_total(earlier, preview) for earlier in previews[:index]]):
            return index
    return len(previews)


def _has_altered_read(batch: Batch, preview: StepPreview, previews: list[StepPreview]) -> bool:
    """Return whether `preview` uses the result of a reading step that an earlier one of `previews` may alter."""
    return any(
        may_alter_read(earlier, read_step)
        for read_step in batch.list_pending_reads(preview.step)
        for earlier in previews
        if earlier.step.index < read_step.index
    )
