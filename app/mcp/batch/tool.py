"""The `odoo_batch` tool, and its result."""

from typing import Any, override

from fastmcp.tools import tool
from pydantic import Field

from app import Json
from app.errors import CallInterruptedError, NeedsApprovalError, ServiceError
from app.mcp.annotations import DESTRUCTIVE_OPEN_WORLD
from app.mcp.arguments import BaseArguments, DryRunArguments, WriteArguments, get_arguments_model
from app.mcp.batch.dry_run import BatchPreviewResult, preview_batch
from app.mcp.batch.outcomes import StepOutcome
from app.mcp.batch.references import STEP_NAME_PATTERN
from app.mcp.batch.runner import run_batch
from app.mcp.batch.step_job import BatchCheckpoint
from app.mcp.batch.steps import Batch, Step
from app.mcp.batch.validation import STEP_FUNCTIONS_BY_NAME, build_step
from app.mcp.call import Call
from app.results import Result

MAX_STEPS = 50
BRIEF_FIELDS = ("id", "display_name", "url")


class StepArguments(BaseArguments):
    tool: str
    arguments: Json = {}
    name: str = Field("", pattern=f"^{STEP_NAME_PATTERN}$")


class BatchArguments(DryRunArguments):
    """The arguments of `odoo_batch`."""

    steps: list[StepArguments] = Field(min_length=1, max_length=MAX_STEPS)

    @property
    @override
    def changes_data(self) -> bool:
        """True if the tool of any step can change data, and this is not a dry run."""
        if self.dry_run:
            return False
        functions = (STEP_FUNCTIONS_BY_NAME.get(step.tool) for step in self.steps)
        return any(issubclass(get_arguments_model(function), WriteArguments) for function in functions if function)


class BatchResult(Result):
    """The result of `odoo_batch`."""

    status: str
    """`done`, or `needs_input` if the last step listed waits for its wizard, and the later ones have not run"""
    steps: list[Any]
    """Each step's result, in brief where a later step tells of the same records"""


@tool(name="odoo_batch", title="Do several steps", annotations=DESTRUCTIVE_OPEN_WORLD)
async def odoo_batch(arguments: BatchArguments, call: Call) -> BatchResult | BatchPreviewResult:
    """Do a whole job in one call: up to 50 steps of any other tools, in order. A value may refer to an earlier step:
    "$name" is its records, "$name.field.path" is read from them, "$name.created" is what its button made, and
    "$name.file" is its file. Write $$ for a text's leading $. It stops at an error or an unanswered wizard; done steps
    stay done.
    Example: {"arguments":{"steps":[
    {"name":"o","tool":"odoo_create","arguments":{"model":"sale.order","values":{"partner_id":"Azure Interior",
    "order_line":[{"product_id":"Office Lamp"}]}}},
    {"tool":"odoo_call_method","arguments":{"model":"sale.order","ids":"$o","method":"Confirm"}},
    {"tool":"odoo_read","arguments":{"model":"stock.picking","ids":"$o.picking_ids","fields":["name","state"]}}]}}
    """
    await call.service.consume_call_quota(call.ctx.caller, len(arguments.steps) - 1)  # `admit_call` counted one call.
    checkpoint = BatchCheckpoint.model_validate(call.work.job.resume_checkpoint or {})
    batch = Batch(call, await _build_steps(call, arguments), checkpoint, arguments.dry_run)
    try:
        if batch.is_dry_run:
            return await preview_batch(batch)
        wizard_result = await run_batch(batch)
    except ServiceError as error:
        raise _add_completed_steps(error, batch) from None

    results = _build_results(batch.checkpoint.done)
    if wizard_result is None:
        return BatchResult(status="done", steps=results)
    note = f"steps[{batch.next_index}] waits for its wizard. Answer that, and then send only the steps after it."
    return BatchResult(status="needs_input", steps=[*results, wizard_result], note=note)


async def _build_steps(call: Call, arguments: BatchArguments) -> list[Step]:
    steps: list[Step] = []
    for index, step in enumerate(arguments.steps):
        try:
            steps.append(await build_step(call, steps, step.name, step.tool, step.arguments, arguments.context))
        except ServiceError as error:
            raise error.with_message(f"steps[{index}]: {error} No step has run.", failed_step=index) from None
    return steps


def _add_completed_steps(error: ServiceError, batch: Batch) -> ServiceError:
    done_count = batch.next_index
    subject = "The step in `steps` is" if done_count == 1 else f"The {done_count} steps in `steps` are"
    has_changes = any(step.changes_data for step in batch.steps[:done_count])
    advice = "and must not be sent again" if has_changes else "and changed no data"
    note = f"{subject} done, {advice}." if done_count else ""
    details: Json = {"steps": _build_results(batch.checkpoint.done)} if done_count else {}
    if isinstance(error, NeedsApprovalError | CallInterruptedError):
        return error.with_message(f"{error} {note}".strip(), **details)
    index = error.details.get("failed_step", done_count)
    return error.with_message(f"steps[{index}]: {error} {note or 'No step is done.'}", failed_step=index, **details)


def _build_results(outcomes: list[StepOutcome]) -> list[Json]:
    """Return each step's result. A stale record, which a later write also returns, is reduced to `BRIEF_FIELDS`."""
    later_records: set[tuple[str, int]] = set()
    results = [
        _shorten_result(outcome, later_records) if outcome.is_brief_later else outcome.result
        for outcome in reversed(outcomes)
    ]
    return results[::-1]


def _shorten_result(outcome: StepOutcome, later_records: set[tuple[str, int]]) -> Json:
    """Return `outcome.result` with the records in `later_records` shortened. Add its `records` to `later_records`."""
    result, model = dict(outcome.result), next(iter(outcome.records), "")
    if isinstance(result.get("created"), dict):
        result["created"] = {
            name: _shorten_records(name, records, later_records) for name, records in result["created"].items()
        }
    if records := [record for record in result.get("records") or () if "id" in record]:
        result["records"] = _shorten_records(model, records, later_records)
        later_records.update((model, record["id"]) for record in records)
    return result


def _shorten_records(model: str, records: list[Json], later_records: set[tuple[str, int]]) -> list[Json]:
    def select_brief_fields(record: Json) -> Json:
        return {name: record[name] for name in BRIEF_FIELDS if name in record}

    return [select_brief_fields(record) if (model, record["id"]) in later_records else record for record in records]
