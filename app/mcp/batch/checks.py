"""Finds the errors of a batch's remaining steps that no earlier step can resolve, before a person is asked."""

from contextlib import suppress

from app.changes.input_parser import build_record_input
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, AmbiguousError, ForbiddenError, NotFoundError, ServiceError
from app.mcp.arguments import Arguments
from app.mcp.batch.interference import may_alter_lookup, may_alter_plan
from app.mcp.batch.missing_ids import IdSequences
from app.mcp.batch.previews import StepPreview
from app.mcp.batch.steps import Batch, Step
from app.mcp.batch.unplanned_input import check_unplanned_input, look_up_read_targets
from app.mcp.batch.validation import get_input_records, is_placeholder, raise_input_errors
from app.mcp.batch.wizard_buttons import check_wizard_button
from app.mcp.tools.messages import PostMessageArguments, ScheduleActivityArguments
from app.mcp.tools.methods import CallMethodArguments
from app.operations.activities import ACTIVITY_MODEL
from app.operations.execute_kw import require_existing_method
from app.operations.messages import resolve_recipients
from app.operations.name_lookups import NameLookup, list_references, look_up_references
from app.schema.fields import load_all_fields, load_model
from app.values.dates import parse_date_or_datetime
from app.values.references import RecordRef, parse_ref


async def look_up_names(ctx: CallContext, step: Step, arguments: Arguments) -> list[NameLookup]:
    """Look up each record that `arguments` give by name or id as a value. Raise if a value is invalid."""
    refs = list_references(await _build_inputs(ctx, step, arguments))
    if isinstance(arguments, ScheduleActivityArguments):
        refs += await _parse_activity_arguments(ctx, arguments)
    lookups = await look_up_references(ctx, [ref for ref in refs if not is_placeholder(ref.id or ref.name)])
    if isinstance(arguments, PostMessageArguments):
        lookups += [await _look_up_recipient(ctx, name) for name in arguments.to if not is_placeholder(name)]
    return lookups


async def check_step(batch: Batch, preview: StepPreview, lookups: list[NameLookup], earlier: list[StepPreview]) -> None:
    """Raise the first error of `preview` and of its `lookups` that none of the `earlier` steps could resolve."""
    if error := _find_reference_error(batch, preview, has_earlier_changes=bool(earlier)):
        raise error
    await _check_step_independent_names(preview)
    error = None if batch.list_pending_reads(preview.step) else preview.planning_error
    if error and not any([await may_alter_plan(other, preview) for other in earlier]):
        raise error
    if not preview.plan:
        lookups = [*lookups, *await check_unplanned_input(batch, preview)]
    await _raise_final_lookup_error(preview.ctx, lookups, earlier)


async def check_reading_step(batch: Batch, step: Step, earlier: list[StepPreview]) -> None:
    """Raise if `step` must read a literal id that doesn't exist, and that none of the `earlier` steps could create."""
    await _raise_final_lookup_error(batch.call.ctx, await look_up_read_targets(batch, step), earlier)


async def _raise_final_lookup_error(ctx: CallContext, lookups: list[NameLookup], earlier: list[StepPreview]) -> None:
    sequences = IdSequences(ctx)
    for lookup in lookups:
        if not lookup.error:
            continue
        if lookup.missing_id and not await sequences.can_assign_id(lookup.model, lookup.missing_id):
            raise lookup.error
        if not any([await may_alter_lookup(other, lookup) for other in earlier]):
            raise lookup.error


async def _check_step_independent_names(preview: StepPreview) -> None:
    """Raise if `preview` names an unknown method, wizard button or change to undo, none of which a step can create."""
    step = preview.step
    if step.outline and "method" in step.raw_arguments:
        model = await load_model(preview.ctx, step.model)
        await require_existing_method(preview.ctx, model, step.outline.record_changes[0].action)
    if isinstance(preview.arguments, CallMethodArguments) and (preview.follow_up_arguments or not preview.plan):
        await check_wizard_button(preview.ctx, preview.arguments)
    if "change" in step.raw_arguments and isinstance(preview.planning_error, NotFoundError):
        raise preview.planning_error


def _find_reference_error(batch: Batch, preview: StepPreview, *, has_earlier_changes: bool) -> ServiceError | None:
    """Return the error of a reference to a completed step. A field path is read anew, so a change may resolve it."""
    completed_names = {step.name for step in batch.steps[: batch.next_index]}
    for reference, error in preview.references.unresolved.items():
        if error and reference.name in completed_names and not (reference.path and has_earlier_changes):
            return error
    return None


async def _build_inputs(ctx: CallContext, step: Step, arguments: Arguments) -> list[RecordInput]:
    inputs = []
    for record in get_input_records(vars(arguments)):
        values = {name: value for name, value in record.items() if name != "id"}
        inputs.append(await build_record_input(ctx, await load_model(ctx, step.model), [], values))
    if isinstance(arguments, CallMethodArguments) and arguments.wizard.values:
        inputs.append(await (await arguments.load_wizard_outline(ctx)).build_record_input())
        raise_input_errors(inputs)
    return inputs


async def _parse_activity_arguments(ctx: CallContext, arguments: ScheduleActivityArguments) -> list[RecordRef]:
    """Return the references to the activity's user and type. Raise if `due` is not a date."""
    if arguments.due and not is_placeholder(arguments.due):
        parse_date_or_datetime(ctx, arguments.due)
    fields = await load_all_fields(ctx, ACTIVITY_MODEL)
    names = {"user_id": arguments.user, "activity_type_id": arguments.activity_type}
    return [parse_ref(fields[field_name], name) for field_name, name in names.items() if name]


async def _look_up_recipient(ctx: CallContext, name: str) -> NameLookup:
    lookup = NameLookup("res.partner", name, None)
    with suppress(AccessDeniedError, ForbiddenError):
        try:
            return lookup._replace(record_id=(await resolve_recipients(ctx, [name]))[0])
        except (NotFoundError, AmbiguousError) as error:
            return lookup._replace(error=error, has_matches=isinstance(error, AmbiguousError))
    return lookup
