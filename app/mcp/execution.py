"""Runs a tool function, and stores the undo log of the committed changes."""

from app.errors import CallInterruptedError, NeedsApprovalError, OutcomeUnknownError, ServiceError
from app.mcp.arguments import Arguments, DryRunArguments
from app.mcp.call import Call, ToolFunction
from app.operations.mail import add_mail_report
from app.operations.plan import Plan
from app.results import Result
from app.undo.writer import UndoLogWriter


async def invoke_tool(function: ToolFunction, arguments: Arguments, call: Call) -> Result:
    """Call `function`. If it returns a `Plan`, execute the plan, or only preview it if `arguments.dry_run` is set."""
    outcome: Result | Plan[Result] = await function(arguments, call)
    if not isinstance(outcome, Plan):
        return outcome
    if isinstance(arguments, DryRunArguments) and arguments.dry_run:
        return await outcome.execute_dry_run()
    result = await outcome.execute()
    await add_mail_report(call.ctx, result, call.work.journal.sent_messages)
    return result


async def run_tool(function: ToolFunction, arguments: Arguments, call: Call, undo_writer: UndoLogWriter) -> Result:
    """Run `function`, and return its result with the change id. An error lists the changes already committed."""
    journal, previous_change_id = call.work.journal, call.work.job.previous_change_id
    await _resume_undo_log(call, undo_writer)
    try:
        result = await invoke_tool(function, arguments, call)
    except OutcomeUnknownError as error:
        raise error.with_message(error.message, change=journal.change_id) from None
    except ServiceError as error:
        if not journal.entries:
            raise
        await undo_writer.try_save_log()
        if isinstance(error, CallInterruptedError | NeedsApprovalError):  # The job reports the committed changes.
            raise
        note = "Before this error, Odoo had already run what `committed` lists."
        raise error.with_message(f"{error} {note}", committed=journal.summarize(), change=journal.change_id) from None

    if (journal.entries or previous_change_id) and result.has_change_id:
        result.change = journal.change_id
        if not await undo_writer.try_save_log():
            call.ctx.notes.add("The service's store did not answer, so an undo of `change` may be incomplete.")
    return result


async def _resume_undo_log(call: Call, undo_writer: UndoLogWriter) -> None:
    """Continue the undo log of the job's previous attempt, so that one undo reverts all attempts."""
    change_id = call.work.job.previous_change_id
    if change_id is not None and not (change_id and await undo_writer.resume_log(change_id)):
        call.ctx.notes.add("An undo of `change` leaves what was committed before the service stopped.")
