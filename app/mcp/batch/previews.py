"""Previews the remaining steps of a batch without changing Odoo: plans each step, or else outlines it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from app import Json
from app.changes.change import Change
from app.context.approval_gate import ApprovalGate
from app.context.journal import ChangeJournal
from app.context.unit_of_work import UnitOfWork, WriteContext
from app.errors import (
    AccessDeniedError,
    AmbiguousError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    RejectedError,
    ServiceError,
)
from app.jobs.control import DetachedJobControl
from app.mcp.arguments import Arguments
from app.mcp.batch.outcomes import ResolvedReference, StepOutcome
from app.mcp.batch.references import FILE_PATH, Reference, ReferenceResolver, ReferenceTarget, check_cardinality
from app.mcp.batch.steps import Batch, Step, open_step_call
from app.mcp.batch.validation import PLACEHOLDER_ID, get_literal_ids
from app.mcp.call import Call
from app.mcp.execution import invoke_tool
from app.operations.plan import Plan

# The errors that running an earlier step might resolve.
STATE_DEPENDENT_ERRORS = (InvalidInputError, NotFoundError, AmbiguousError, RejectedError)


@dataclass
class KnownReferences:
    """The references in a step's arguments, by whether their values can be read before the earlier steps run."""

    resolved: dict[tuple[Reference, ReferenceTarget], ResolvedReference] = field(default_factory=dict)
    unresolved: dict[Reference, ServiceError | None] = field(default_factory=dict)  # With the error of any attempt.


@dataclass(frozen=True, eq=False)
class StepPreview:
    """A step that changes data, either planned from the current records or only outlined from its arguments."""

    step: Step
    call: Call
    arguments: Arguments  # With `PLACEHOLDER_ID` for each unresolved reference.
    references: KnownReferences
    change: Change | None  # The first change, or None for an undo that can't be planned.
    plan: Plan[Any] | None = None  # None for an outline.
    planning_error: ServiceError | None = None

    @property
    def ctx(self) -> WriteContext:
        """The context of `change`, which includes a button's own Odoo context once the step is planned."""
        return self.plan.ctx if self.plan else self.call.write_ctx

    @property
    def follow_up_arguments(self) -> Json:
        """The arguments of the changes that a planned step makes after its first change."""
        return self.plan.follow_up_arguments if self.plan else {}


async def preview_reads(batch: Batch) -> None:
    """Run the remaining reading steps that supply a later change, and store their outcomes in the checkpoint.

    These outcomes serve only the page. Each step runs again at its own position, after the changes before it.
    """
    previews = batch.checkpoint.previews = {}
    names = {read_step.name for step in batch.remaining_changes for read_step in batch.list_pending_reads(step)}
    for step in batch.remaining_steps:
        if step.name in names and batch.can_resolve_arguments(step):
            with suppress(*STATE_DEPENDENT_ERRORS, AccessDeniedError, ForbiddenError):
                arguments, _ = await batch.resolve_arguments(step)
                call = await _open_preview_call(batch, step, arguments)
                result = await invoke_tool(step.function, arguments, call)
                previews[step.name] = await batch.build_outcome(step, arguments, result, call)


async def preview_changes(batch: Batch) -> list[StepPreview]:
    """Return the preview of each remaining step that changes data."""
    return [await preview_step(batch, step) for step in batch.remaining_changes]


async def preview_step(batch: Batch, step: Step, *, should_plan: bool = True) -> StepPreview:
    """Return the plan of `step`, or its outline if `should_plan` is False or the plan needs an earlier step to run."""
    with step.attribute_errors():
        preview = await outline_step(batch, step, batch.get_outcomes())
        if should_plan and not preview.references.unresolved:
            preview = await _plan_step(batch, preview)
        if not preview.plan and batch.has_legacy_page:  # Its outlines resolve no reference.
            return await outline_step(batch, step, {})
        return preview


async def outline_step(batch: Batch, step: Step, outcomes: dict[str, StepOutcome]) -> StepPreview:
    """Return the outline of `step`, with its references to `outcomes` resolved."""
    arguments, references = await _resolve_known_references(batch, step, outcomes)
    call = await _open_preview_call(batch, step, arguments)
    outline = step.outline and _replace_ids(step.outline, get_literal_ids(arguments))
    return StepPreview(step, call, arguments, references, outline)


async def _plan_step(batch: Batch, outline: StepPreview) -> StepPreview:
    """Return `outline` with its plan or its planning error. A step that would write nothing has neither."""
    try:
        plan: Plan[Any] = await outline.step.function(_mark_dry_run(batch, outline.arguments), outline.call)
    except STATE_DEPENDENT_ERRORS as error:
        return replace(outline, planning_error=error)
    return replace(outline, change=plan.change, plan=plan) if plan.change and plan.change.record_changes else outline


async def _open_preview_call(batch: Batch, step: Step, arguments: Arguments) -> Call:
    checkpoint = batch.checkpoint.within if step.index == batch.next_index else None
    job = DetachedJobControl(resume_checkpoint=checkpoint)
    work = UnitOfWork(batch.call.work.locks, ChangeJournal(), ApprovalGate(), job)
    return await open_step_call(batch.call, arguments, work)


def _mark_dry_run(batch: Batch, arguments: Arguments) -> Arguments:
    """Pass the batch's `dry_run` on to a method call, whose planning would otherwise modify an open wizard."""
    is_method_dry_run = batch.is_dry_run and "wizard" in vars(arguments)
    return arguments.model_copy(update={"dry_run": True}) if is_method_dry_run else arguments


async def _resolve_known_references(
    batch: Batch, step: Step, outcomes: dict[str, StepOutcome]
) -> tuple[Arguments, KnownReferences]:
    references = KnownReferences()

    async def get_values(reference: Reference, target: ReferenceTarget) -> list[Any]:
        if reference.name not in outcomes or (reference.path == FILE_PATH and not batch.can_resolve_arguments(step)):
            references.unresolved[reference] = None
            return [PLACEHOLDER_ID]
        try:
            resolved = await outcomes[reference.name].resolve_reference(batch.call.ctx, reference, target)
            check_cardinality(reference, target, resolved.values)
        except STATE_DEPENDENT_ERRORS as error:
            references.unresolved[reference] = error
            return [PLACEHOLDER_ID]
        references.resolved[reference, target] = resolved
        return resolved.values

    raw_arguments = await ReferenceResolver(batch.call.ctx, get_values).resolve_arguments(
        step.raw_arguments, step.model
    )
    return step.arguments_model.parse(raw_arguments), references


def _replace_ids(outline: Change, ids: list[int]) -> Change:
    return replace(outline, record_changes=[replace(outline.record_changes[0], ids=ids)])
