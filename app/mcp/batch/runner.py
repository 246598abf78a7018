"""Runs the steps of a batch in order, and updates the job's checkpoint after each step."""

from itertools import takewhile

from app import Json
from app.approvals.summary import ApprovalRequiredError
from app.audit import audit_call
from app.context.approval_gate import ApprovalGate
from app.context.unit_of_work import UnitOfWork
from app.errors import NeedsApprovalError
from app.mcp.batch.approval import BatchApproval
from app.mcp.batch.outcomes import StepOutcome
from app.mcp.batch.step_job import StepJobControl
from app.mcp.batch.steps import Batch, Step, open_step_call
from app.mcp.execution import invoke_tool


async def run_batch(batch: Batch) -> Json | None:
    """Run the remaining steps of `batch`. Return the result of a step whose status is `needs_input`, or else None."""
    approval = BatchApproval(batch)
    batch.checkpoint.set_job_checkpoint(batch.call.work.job)
    if batch.call.work.approval_gate.has_unredeemed_approval:
        await approval.redeem_approval()
    await run_leading_reads(batch)
    await approval.check_before_first_change()
    for step in batch.remaining_steps:
        try:
            outcome = await _run_step(batch, step, approval)
        except ApprovalRequiredError as error:
            await approval.request_approval(error.reasons)  # Raises a new error that lists all remaining steps.
            raise
        if outcome.result.get("status") == "needs_input":
            return outcome.result
        await batch.complete_step(outcome)
    return None


async def run_leading_reads(batch: Batch) -> None:
    """Run the reading steps before the next change. The checkpoint stores their results, so they never run again."""
    for step in takewhile(lambda step: step.only_reads, batch.remaining_steps):
        await batch.complete_step(await _run_step(batch, step, BatchApproval(batch)))


async def _run_step(batch: Batch, step: Step, approval: BatchApproval) -> StepOutcome:
    batch_work = batch.call.work
    await batch_work.job.save_and_check_interruption()
    with audit_call(batch.call.ctx.caller.name, step.tool_name, batch.call.request_info.request_id) as audit_record:
        journal = audit_record.journal = batch_work.journal.create_step_journal()
        arguments, references = await batch.resolve_arguments(step)
        audit_record.target = arguments.get_audit_target()
        scope = await approval.resolve_scope(step, arguments, references)
        if not scope.effects:  # A planned step's records become exempt from `max_records` only once its effects match.
            journal.exempt_records |= scope.records
        gate = ApprovalGate(scope=scope)
        job = StepJobControl(batch_work, batch.checkpoint, journal)
        work = UnitOfWork(batch_work.locks, journal, gate, job)
        call = await open_step_call(batch.call, arguments, work)
        try:
            result = await invoke_tool(step.function, arguments, call)
        except NeedsApprovalError:
            batch.checkpoint.within = job.checkpoint
            raise
        finally:
            job.update_batch()
        if gate.has_undisplayed_changes:
            approval.restrict_remaining_scopes()
        audit_record.target.ids = audit_record.target.ids or result.record_ids
        return await batch.build_outcome(step, arguments, result, call)
