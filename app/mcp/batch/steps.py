"""The steps of a batch, and the batch's execution state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from app import Json
from app.changes.change import Change, group_ids_by_model
from app.context.unit_of_work import UnitOfWork
from app.errors import ServiceError
from app.mcp.arguments import Arguments, get_arguments_model
from app.mcp.batch.outcomes import ResolvedReference, StepOutcome
from app.mcp.batch.references import FILE_PATH, Reference, ReferenceResolver, ReferenceTarget
from app.mcp.batch.step_job import BatchCheckpoint
from app.mcp.call import Call, ToolFunction
from app.mcp.registry import get_tool_name
from app.operations.call_setup import open_call_context
from app.operations.method_result import MethodResult
from app.operations.wizards.flow import NeedsInputResult
from app.results import Result

MIN_STEP_RESULT_BYTES = 700  # Large enough for a result that has only a file link in place of its content.


@dataclass
class Step:
    """One tool call of a batch."""

    index: int
    name: str
    function: ToolFunction
    raw_arguments: Json  # With the references unresolved.
    model: str = ""
    changes_data: bool = False
    only_reads: bool = False
    has_explicit_targets: bool = True
    references: set[Reference] = field(default_factory=set)
    outline: Change | None = None  # For a write on a known `model`, the partial change derived from `raw_arguments`.

    @property
    def dependencies(self) -> set[str]:
        """The names of the steps that this step references."""
        return {reference.name for reference in self.references}

    @property
    def file_dependencies(self) -> set[str]:
        """The names of the steps whose file this step references."""
        return {reference.name for reference in self.references if reference.path == FILE_PATH}

    @property
    def is_simple(self) -> bool:
        """True if the step has literal arguments and no list of `records`, so that `outline` has its size."""
        return self.has_explicit_targets and not self.references and "records" not in self.raw_arguments

    @property
    def tool_name(self) -> str:
        """The public name of the step's tool."""
        return get_tool_name(self.function)

    @property
    def arguments_model(self) -> type[Arguments]:
        """The model that parses the step's arguments."""
        return get_arguments_model(self.function)

    @contextmanager
    def attribute_errors(self) -> Iterator[None]:
        """Set `failed_step` to `index` on a `ServiceError` that the block raises."""
        try:
            yield
        except ServiceError as error:
            raise error.with_message(error.message, failed_step=self.index) from None


async def open_step_call(batch_call: Call, arguments: Arguments, work: UnitOfWork) -> Call:
    """Return a copy of `batch_call` for one step, with the Odoo context of `arguments` and the unit of work `work`."""
    ctx = batch_call.ctx
    ctx = await open_call_context(batch_call.service.odoo, ctx.caller, arguments.get_odoo_context(), ctx.memory)
    ctx = replace(ctx, resolved_rules=batch_call.ctx.resolved_rules, loaded_models=batch_call.ctx.loaded_models)
    return replace(batch_call, ctx=ctx, work=work)


@dataclass
class Batch:
    """The validated `steps` of a batch, with the current `checkpoint`."""

    call: Call
    steps: list[Step]
    checkpoint: BatchCheckpoint
    is_dry_run: bool = False

    @property
    def next_index(self) -> int:
        """The index of the first step that has not completed."""
        return len(self.checkpoint.done)

    @property
    def remaining_steps(self) -> list[Step]:
        """The steps that have not completed."""
        return self.steps[self.next_index :]

    @property
    def remaining_changes(self) -> list[Step]:
        """The steps that change data, and have not completed."""
        return [step for step in self.remaining_steps if step.changes_data]

    @property
    def has_legacy_page(self) -> bool:
        """True while an approval that release 2.0.0 stored is redeemed. That release's pages used no previews."""
        return self.checkpoint.previews is None

    def get_step(self, name: str) -> Step:
        """Return the step that a validated reference names."""
        return next(step for step in self.steps if step.name == name)

    def get_outcomes(self) -> dict[str, StepOutcome]:
        """Return the outcomes of the completed steps and of the previewed reading steps, by step name."""
        completed_steps = zip(self.steps, self.checkpoint.done, strict=False)
        return (self.checkpoint.previews or {}) | {step.name: outcome for step, outcome in completed_steps}

    def list_pending_reads(self, step: Step) -> list[Step]:
        """Return the remaining reading steps on which `step` depends, directly or through other reading steps."""
        names, reads = step.dependencies, []
        for earlier in reversed(self.steps[self.next_index : step.index]):
            if earlier.only_reads and earlier.name in names:
                names |= earlier.dependencies
                reads.append(earlier)
        return reads[::-1]

    def can_resolve_arguments(self, step: Step) -> bool:
        """Return True if every step in `step.dependencies` has an outcome."""
        return step.dependencies <= self.get_outcomes().keys()

    async def resolve_arguments(self, step: Step) -> tuple[Arguments, list[ResolvedReference]]:
        """Return the parsed arguments of `step`, and the references that were resolved in them."""
        outcomes, references = self.get_outcomes(), []

        async def get_values(reference: Reference, target: ReferenceTarget) -> list[Any]:
            resolved = await outcomes[reference.name].resolve_reference(self.call.ctx, reference, target)
            references.append(resolved)
            return resolved.values

        resolver = ReferenceResolver(self.call.ctx, get_values)
        return step.arguments_model.parse(await resolver.resolve_arguments(step.raw_arguments, step.model)), references

    async def build_outcome(self, step: Step, arguments: Arguments, result: Result, call: Call) -> StepOutcome:
        """Return the outcome of `step`, whose `call` with `arguments` returned `result`."""
        created_ids = group_ids_by_model(entry for entry in call.work.journal.entries if entry.action == "create")
        ids = _get_step_ids(arguments, result, created_ids.get(step.model, []))
        if isinstance(result, NeedsInputResult):
            result.add_note(f"Use odoo_call_method for that, on {step.model} {ids}.")
        output = await call.finalize_result(result, self._get_result_budget())
        return StepOutcome(
            result=output,
            records=result.get_records_by_model() or {step.model: ids},
            created=created_ids,
            is_partial=result.is_partial or "next_offset" in output,
            is_brief_later=arguments.changes_data and not step.raw_arguments.get("fields"),
        )

    async def complete_step(self, outcome: StepOutcome) -> None:
        """Add the `outcome` of the next step to the job's checkpoint, and report the progress."""
        self.checkpoint = BatchCheckpoint(done=[*self.checkpoint.done, outcome])
        self.checkpoint.set_job_checkpoint(self.call.work.job)
        await self.call.report_progress(self.next_index, len(self.steps))

    def _get_result_budget(self) -> int:
        """Return the next step's result size limit in bytes, reserving `MIN_STEP_RESULT_BYTES` for each later step."""
        used_bytes = sum(len(orjson.dumps(outcome.result)) for outcome in self.checkpoint.done)
        reserved_bytes = MIN_STEP_RESULT_BYTES * len(self.remaining_steps)
        return max(self.call.service.settings.mcp_max_result_bytes - used_bytes - reserved_bytes, MIN_STEP_RESULT_BYTES)


def _get_step_ids(arguments: Arguments, result: Result, created_ids: list[int]) -> list[int]:
    """Return the ids that `$name` resolves to. For a method call, the target ids take precedence over created ids."""
    target_ids = arguments.get_audit_target().ids
    if target_ids and isinstance(result, MethodResult | NeedsInputResult):
        return target_ids
    return result.record_ids or created_ids or target_ids
