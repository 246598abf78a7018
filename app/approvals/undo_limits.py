"""Requires approval for a change that is too large to undo.

The limits are applied once, to the plan, before the first commit. The undo log then holds whatever was admitted, even
if Odoo changes more than the plan predicts.
"""

from collections.abc import Sequence

from app.changes.authorization import ApprovalReason
from app.changes.change import Change, UndoSize
from app.changes.undo_size import measure_change, measure_undo_log
from app.context.journal import ChangeJournal
from app.context.undo_log import DAILY_UNDO_QUOTA_BYTES, MAX_UNDO_LOG_BYTES
from app.context.unit_of_work import WriteContext
from app.policy import Policy
from app.policy.syntax import WITHOUT_UNDO_ACTION
from app.utils.units import MIB

# A change of up to this size is admitted regardless of the daily quota, so it needs no request to the store.
MAX_QUOTA_EXEMPT_BYTES = 16 * 1024
QUOTA_TEXT = f"{DAILY_UNDO_QUOTA_BYTES // MIB} MiB a day for each caller"


async def find_undo_limit_reasons(
    ctx: WriteContext, changes: Sequence[Change], journal: ChangeJournal
) -> list[ApprovalReason]:
    """Return a reason if `changes`, together with the undo log of `journal`, exceed an undo limit."""
    sizes = _measure_by_model([change for change in changes if not _is_limit_lifted(ctx.policy, change)])
    if not sizes:
        return []
    added_size = sum(sizes.values(), UndoSize())
    size = added_size + measure_undo_log(journal.undo_log)
    rules = " and ".join(f'"{model}:{WITHOUT_UNDO_ACTION}"' for model in sizes)
    if _is_too_large(ctx.policy, size):
        text = f"This would be too large to undo, as undo keeps at most {_format_limits(ctx.policy)} for one call"
        detail = f" (it has {size.record_count:,} records and {size.byte_count / MIB:.1f} MiB)"
        return [ApprovalReason(text, f"add {rules} to `open`", detail)]
    if await _exceeds_quota(ctx, added_size):
        return [ApprovalReason(f"This would exceed the undo quota of {QUOTA_TEXT}", f"add {rules} to `open`")]
    return []


async def apply_undo_limits(ctx: WriteContext, changes: Sequence[Change]) -> None:
    """Mark the call as irreversible if the authorized `changes` exceed an undo limit.

    An approver's consent extends the quota, since the quota may have run out only after the page was built.
    """
    size = sum(map(measure_change, changes), UndoSize())
    if not size.record_count:
        return
    if _is_too_large(ctx.policy, size + measure_undo_log(ctx.work.journal.undo_log)):
        ctx.mark_irreversible(f"It is too large: the undo log stores at most {_format_limits(ctx.policy)}.")
    elif all(_is_limit_lifted(ctx.policy, change) for change in changes) and await _exceeds_quota(ctx, size):
        ctx.mark_irreversible(f"Undo keeps at most {QUOTA_TEXT}.")


def _measure_by_model(changes: Sequence[Change]) -> dict[str, UndoSize]:
    """Return the total size of `changes` for each model. A model is omitted if its size is zero."""
    sizes: dict[str, UndoSize] = {}
    for change in changes:
        if (size := measure_change(change)).record_count:
            sizes[change.model] = sizes.get(change.model, UndoSize()) + size
    return sizes


def _is_limit_lifted(policy: Policy, change: Change) -> bool:
    return policy.has_open_rule(change.model, WITHOUT_UNDO_ACTION)


def _is_too_large(policy: Policy, size: UndoSize) -> bool:
    return size.record_count > policy.max_records_with_approval or size.byte_count > MAX_UNDO_LOG_BYTES


async def _exceeds_quota(ctx: WriteContext, size: UndoSize) -> bool:
    if size.byte_count <= MAX_QUOTA_EXEMPT_BYTES:
        return False
    return await ctx.fetch_undo_quota_usage() + size.byte_count > DAILY_UNDO_QUOTA_BYTES


def _format_limits(policy: Policy) -> str:
    return f"{policy.max_records_with_approval:,} records and {MAX_UNDO_LOG_BYTES // MIB} MiB of values"
