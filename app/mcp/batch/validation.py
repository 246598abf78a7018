"""Validates every step of a batch before the first one runs.

Record names are not resolved here, since an earlier step may create the record.
"""

from typing import Any

from app import Json
from app.changes.authorization import check_change_allowed
from app.changes.change import Change, RecordChange
from app.changes.input_parser import build_record_input
from app.changes.methods import GENERIC_METHODS, parse_leading_ids
from app.changes.record_input import RecordInput, flatten_inputs
from app.changes.rule_coverage import apply_covering_rules
from app.context.call_context import CallContext
from app.data_io.reports import find_report
from app.errors import InvalidInputError, find_close_matches, format_suggestions, truncate_repr
from app.mcp.arguments import Arguments, get_arguments_model
from app.mcp.batch.references import (
    CREATED_PATH,
    FILE_PATH,
    Reference,
    ReferenceResolver,
    ReferenceTarget,
    check_target_model,
    resolve_reference_path,
)
from app.mcp.batch.steps import Step, open_step_call
from app.mcp.call import Call
from app.mcp.registry import STEP_FUNCTIONS, get_tool_name
from app.operations.buttons import find_visible_buttons, get_permitted_method
from app.operations.execute_kw import check_method_name, is_read_method
from app.queries.domain_syntax import parse_domain
from app.queries.order import parse_order
from app.queries.reading import build_projection
from app.schema.fields import Model, load_model
from app.schema.label_rules import resolve_label_rules
from app.schema.paths import resolve_path
from app.values.conversion import MAX_INTEGER

STEP_FUNCTIONS_BY_NAME = {get_tool_name(function): function for function in STEP_FUNCTIONS}
PLACEHOLDER_ID = MAX_INTEGER  # Replaces each reference during validation.


async def build_step(call: Call, earlier_steps: list[Step], name: str, tool: str, raw: Json, context: Json) -> Step:
    """Validate and return the step after `earlier_steps`. `context` is the Odoo context shared by the whole batch."""
    if tool not in STEP_FUNCTIONS_BY_NAME:
        suggestions = format_suggestions(find_close_matches(tool, STEP_FUNCTIONS_BY_NAME))
        raise InvalidInputError(f"{truncate_repr(tool)} can't be a step.{suggestions}")
    steps_by_name = {step.name: step for step in earlier_steps if step.name}
    if name in steps_by_name:
        raise InvalidInputError(f"Two steps are named {name}.")
    function = STEP_FUNCTIONS_BY_NAME[tool]
    raw_arguments = _merge_context(get_arguments_model(function).unwrap_arguments(raw), context)
    step = Step(len(earlier_steps), name, function, raw_arguments, await _find_model(call.ctx, raw_arguments))

    async def get_placeholder(reference: Reference, target: ReferenceTarget) -> list[Any]:
        await _check_reference(call.ctx, reference, target, steps_by_name)
        step.references.add(reference)
        return [PLACEHOLDER_ID]

    resolver = ReferenceResolver(call.ctx, get_placeholder)
    arguments = step.arguments_model.parse(await resolver.resolve_arguments(raw_arguments, step.model))
    step.only_reads = not (arguments.changes_data or arguments.has_side_effects)
    step.changes_data, step.has_explicit_targets = arguments.changes_data, arguments.has_explicit_targets
    ctx = (await open_step_call(call, arguments, call.work)).ctx
    if step.model:
        step.outline = await _check_arguments_against_model(ctx, await load_model(ctx, step.model), arguments)
    for table in vars(arguments).get("tables", ()):
        if table.model:
            await _check_paths(ctx, await load_model(ctx, table.model), vars(table))
    return step


def get_input_records(arguments: Json) -> list[Json]:
    """Return the field values in `arguments`, one dict for each record."""
    return arguments.get("records") or ([arguments["values"]] if arguments.get("values") else [])


def get_literal_ids(arguments: Arguments) -> list[int]:
    """Return the ids of the records that `arguments` act on, except `PLACEHOLDER_ID`."""
    ids = arguments.get_audit_target().ids or _get_record_ids(get_input_records(vars(arguments)))
    return [record_id for record_id in ids if record_id != PLACEHOLDER_ID]


def is_placeholder(value: int | str | None) -> bool:
    """Return whether `value` stands for a reference that is not resolved yet."""
    return str(value) == str(PLACEHOLDER_ID)


def _merge_context(raw_arguments: Json, batch_context: Json) -> Json:
    if "idempotency_key" in raw_arguments:
        raise InvalidInputError("Give `idempotency_key` to the batch, where it covers every step.")
    step_context = raw_arguments.get("context", {})
    if batch_context and isinstance(step_context, dict):
        return raw_arguments | {"context": batch_context | step_context}
    return raw_arguments


async def _find_model(ctx: CallContext, raw_arguments: Json) -> str:
    if isinstance(raw_arguments.get("report_name"), str):
        return str((await find_report(ctx, raw_arguments["report_name"]))["model"])
    return str(raw_arguments.get("model", ""))


async def _check_reference(
    ctx: CallContext, reference: Reference, target: ReferenceTarget, steps_by_name: dict[str, Step]
) -> None:
    source = steps_by_name.get(reference.name)
    if source is None:
        suggestions = format_suggestions(find_close_matches(reference.name, steps_by_name) or steps_by_name)
        raise InvalidInputError(
            f"No earlier step is named {reference.name}.{suggestions} For a text that starts with $, write $$."
        )
    is_model_known = source.model and not source.arguments_model.returns_other_model
    if not is_model_known or reference.path.partition(".")[0] in (FILE_PATH, CREATED_PATH):
        return
    if reference.path:
        await resolve_reference_path(ctx, reference, source.model, reference.path, target)
    else:
        check_target_model(reference, source.model, target)


async def _check_arguments_against_model(ctx: CallContext, model: Model, arguments: Arguments) -> Change | None:
    """Check the action, paths and values of `arguments`. Return the outline of the change, or None for a read."""
    parameters = vars(arguments)
    action = arguments.policy_action
    if "method" in parameters:
        action = await _resolve_method_action(ctx, model, parameters["method"])
    ctx.policy.check_action(model.name, action)
    await _check_paths(ctx, model, parameters)

    inputs = []
    for record in get_input_records(parameters):
        values = {name: value for name, value in record.items() if name != "id"}
        inputs.append(await build_record_input(ctx, model, [], values))
    outline = None
    if arguments.changes_data:
        outline = Change(model.name, [_build_outline_change(model, action, arguments, inputs)], ctx.odoo.context)
        check_change_allowed(ctx.policy, outline)
        outline = await apply_covering_rules(ctx, outline)
    raise_input_errors(inputs)
    return outline


def _build_outline_change(model: Model, action: str, arguments: Arguments, inputs: list[RecordInput]) -> RecordChange:
    """Return a change with the literal ids and the field names of `arguments`, and with no values."""
    lines = [
        RecordChange(line.model.name, "write" if line.ids else "create", after=dict.fromkeys(line.fields))
        for root in inputs
        for line in list(root.iter_tree())[1:]
    ]
    return RecordChange(
        model.name,
        action,
        get_literal_ids(arguments),
        after={name: None for root in inputs for name in root.fields},
        side_effects=tuple(lines),
    )


def _get_record_ids(records: list[Json]) -> list[int]:
    return [record_id for record in records for record_id in parse_leading_ids([record.get("id")])]


def raise_input_errors(inputs: list[RecordInput]) -> None:
    """Raise the first error in `inputs` that `PLACEHOLDER_ID` did not cause."""
    for record_input in flatten_inputs(inputs):
        for name, error in record_input.errors.items():
            if name not in record_input.fields or str(PLACEHOLDER_ID) not in str(record_input.raw_values.get(name)):
                raise error


async def _check_paths(ctx: CallContext, model: Model, parameters: Json) -> None:
    await build_projection(ctx, model, parameters.get("fields", []))
    for path in _list_field_paths(parameters):
        if path not in ("count", "__count"):
            await resolve_path(ctx, model, path)


def _list_field_paths(parameters: Json) -> list[str]:
    """Return the field paths in `domain`, `group_by`, `aggregates`, `order` and `field`."""
    paths = [term.path for term in parse_domain(parameters.get("domain", [])) if not isinstance(term, str)]
    expressions = (*parameters.get("group_by", ()), *parameters.get("aggregates", ()))  # Such as "sum(x)" or "x:month".
    paths += [expression.rstrip(")").rpartition("(")[2].partition(":")[0] for expression in expressions]
    if parameters.get("order") and "group_by" not in parameters:
        paths += [path for path, _ in parse_order(parameters["order"])]
    if parameters.get("field"):
        paths.append(parameters["field"])
    return paths


async def _resolve_method_action(ctx: CallContext, model: Model, method: str) -> str:
    """Return the policy's action for `method`, which may be a button's label."""
    if is_read_method(method) or method in GENERIC_METHODS:
        return GENERIC_METHODS.get(method, "read")
    await resolve_label_rules(ctx, model.name)
    buttons = await find_visible_buttons(ctx, model.name, method)
    if buttons:
        return get_permitted_method(ctx, model, buttons)
    await check_method_name(ctx, model, method)
    ctx.policy.check_arbitrary_method(model.name, method)
    return method
