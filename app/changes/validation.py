"""Validates record inputs against Odoo's records, in bulk. Validation errors are collected in `RecordInput.errors`."""

from typing import Any

from app import Json
from app.changes.input_parser import build_record_input
from app.changes.intents import RecordValues
from app.changes.record_input import (
    CommandType,
    RecordInput,
    collect_ids,
    collect_written_fields,
    flatten_inputs,
    group_by_model,
)
from app.changes.side_effects import get_fields_to_inspect
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import ForbiddenError, InvalidInputError, NotFoundError
from app.model_rules.conventions import NAVIGATION_BUTTON_PATTERN, SYSTEM_FIELDS
from app.odoo.metadata import fetch_default_values
from app.rows.by_id import build_not_found_error, diagnose_missing_records, find_rows
from app.schema.fields import X2MANY_TYPES, Field, Model, get_relation_ids
from app.schema.views import load_view_or_empty
from app.schema.writable import is_settable_on_create
from app.utils.concurrency import gather_limited
from app.values.candidates import add_candidate_details
from app.values.lookup import resolve_refs
from app.values.references import RecordRef

MAX_SUGGESTED_BUTTONS = 12


async def build_validated_inputs(
    ctx: WriteContext, model: Model, records: list[RecordValues], *, include_unchanged: bool = False
) -> list[RecordInput]:
    """Return a fully validated input for each of `records`, without running a form's onchanges."""
    inputs = await build_resolved_inputs(ctx, model, records, include_unchanged=include_unchanged)
    await finish_validation(ctx, inputs)
    return inputs


async def build_resolved_inputs(
    ctx: WriteContext,
    model: Model,
    records: list[RecordValues],
    *,
    include_unchanged: bool = False,
    lock_records: bool = True,
) -> list[RecordInput]:
    """Return an input for each of `records`, with its stored rows loaded and its references resolved.

    A value that equals the stored value is dropped, unless `include_unchanged` is set. With `lock_records`, the
    existing records are locked before they are read.
    """
    inputs = []
    for record in records:
        record_input = await build_record_input(ctx, model, record.ids, record.raw_values)
        record_input.external_id = record.external_id
        inputs.append(record_input)
    all_inputs = flatten_inputs(inputs)

    await gather_limited(
        load_stored_rows(ctx, group_model, group, lock_records=lock_records)
        for group_model, group in group_by_model(inputs).items()
    )
    await resolve_refs(ctx, [ref for record_input in all_inputs for ref in record_input.iter_references()])
    for record_input in reversed(all_inputs):  # Lines first, because a parent is unchanged only if its lines are.
        _defer_ambiguous_values(record_input)
        _check_line_commands(record_input)
        for name in record_input.errors.keys() & record_input.values.keys():
            del record_input.values[name]
        if record_input.stored_rows and not include_unchanged:
            _drop_unchanged_lines(record_input)
            _drop_unchanged_values(record_input)
    return inputs


async def finish_validation(ctx: CallContext, inputs: list[RecordInput]) -> None:
    """Add the errors for ambiguous names and read-only fields, which can be determined only after the onchanges."""
    all_inputs = flatten_inputs(inputs)
    await add_candidate_details(ctx, [ref for node in all_inputs for ref in node.get_pending_references()])
    for record_input in all_inputs:
        record_input.errors |= {ref.field.name: ref.error for ref in record_input.get_pending_references() if ref.error}
    for model, group in group_by_model(inputs).items():
        await _check_read_only_fields(ctx, model, group)


async def load_stored_rows(
    ctx: WriteContext, model: Model, inputs: list[RecordInput], *, lock_records: bool = True
) -> None:
    """Set the `stored_rows` and `defaults` of `inputs`. With `lock_records`, lock the records before reading them."""
    writes = [record_input for record_input in inputs if record_input.ids]
    _add_context_defaults(ctx, [record_input for record_input in inputs if not record_input.ids])
    ids = list(set(collect_ids(writes)))
    if lock_records:
        await ctx.work.lock_records((model.name, record_id) for record_id in ids)
    rows = await find_rows(ctx, model, ids, _get_fields_to_read(model, writes))
    all_missing_ids = sorted(set(ids) - rows.keys())
    cause = await diagnose_missing_records(ctx, model, all_missing_ids) if all_missing_ids else None
    for record_input in writes:
        _assign_stored_rows(record_input, rows, cause if isinstance(cause, ForbiddenError) else None)


def _add_context_defaults(ctx: CallContext, inputs: list[RecordInput]) -> None:
    """Add the `default_*` values of the Odoo context, such as a wizard's context, to the `defaults` of `inputs`."""
    context_defaults = {
        key.removeprefix("default_"): value for key, value in ctx.odoo.context.items() if key.startswith("default_")
    }
    for record_input in inputs:
        record_input.defaults |= {
            name: value for name, value in context_defaults.items() if name not in record_input.values
        }


def _get_fields_to_read(model: Model, inputs: list[RecordInput]) -> list[str]:
    written_fields: set[str] = set()
    for record_input in inputs:
        written_fields.update(record_input.values, record_input.pending_values, record_input.properties)
    inspected_fields = get_fields_to_inspect(model, list(written_fields))
    return list({*written_fields, *model.filter_existing_fields("state", "company_id"), *inspected_fields})


def _assign_stored_rows(record_input: RecordInput, rows: dict[int, Json], denial: ForbiddenError | None) -> None:
    """Set the `stored_rows` and default company of `record_input` from `rows`. `denial` is the missing-row error."""
    model = record_input.model
    record_input.set_stored_rows([rows[record_id] for record_id in record_input.ids if record_id in rows])
    if missing_ids := [record_id for record_id in record_input.ids if record_id not in rows]:
        record_input.errors["id"] = denial or build_not_found_error(model, missing_ids)
    elif company_field := model.fields.get("company_id"):
        _set_common_company(record_input, company_field)


def _set_common_company(record_input: RecordInput, company_field: Field) -> None:
    companies = {tuple(get_relation_ids(row["company_id"], company_field)) for row in record_input.stored_rows}
    if len(companies) == 1 and (company_ids := companies.pop()):
        record_input.defaults.setdefault("company_id", company_ids[0])


def _defer_ambiguous_values(record_input: RecordInput) -> None:
    """Move each value with an ambiguous name to `pending_values`, and add other lookup failures to `errors`."""
    for ref, error in [(ref, ref.error) for ref in record_input.iter_references() if ref.error]:
        name = ref.field.name
        if not (ref.has_multiple_matches and _can_defer_value(record_input, ref.field)):
            record_input.errors[name] = error
        elif name in record_input.values:
            record_input.pending_values[name] = record_input.values.pop(name)


def _can_defer_value(record_input: RecordInput, field: Field) -> bool:
    if isinstance(record_input.values.get(field.name), RecordRef):
        return True
    if field.type != "many2many":
        return False
    return not any(command.line for command in record_input.get_commands(field.name))


def _check_line_commands(record_input: RecordInput) -> None:
    """Add an error for a command on another record's line, and for an implicit SET that would delete lines."""
    for field, command in record_input.iter_commands():
        if field.name in record_input.errors:
            continue
        needs_current_line = field.type == "one2many" and command.type in (CommandType.UPDATE, CommandType.DELETE)
        if needs_current_line and command.ids[0] not in record_input.current_ids[field.name]:
            record_input.errors[field.name] = NotFoundError(
                f"{command.ids[0]} is not among this record's {field.name}."
            )
        elif not command.is_explicit and (removed_ids := record_input.get_removed_ids(field, command)):
            record_input.errors[field.name] = InvalidInputError(
                f'This would delete the lines {removed_ids} of {field}. Change a line with [{{"id": ID, ...}}], '
                "add one with [{...}], or delete one with [[2, ID]]."
            )


def _drop_unchanged_lines(record_input: RecordInput) -> None:
    for name in record_input.values:
        if record_input.fields[name].type in X2MANY_TYPES:
            record_input.values[name] = [
                command
                for command in record_input.get_commands(name)
                if not (command.line and command.ids) or command.line.has_changes
            ]


def _drop_unchanged_values(record_input: RecordInput) -> None:
    """Drop the values that equal the stored values, so that resubmitting an unchanged read-only value is no error."""
    changed_fields = {
        name
        for name in record_input.values
        if any(record_input.is_field_changed(name, row) for row in record_input.stored_rows)
    }
    recomputed_fields = record_input.model.get_affected_fields(changed_fields)
    for name in record_input.values.keys() - changed_fields:
        field = record_input.fields[name]
        if name in recomputed_fields and _can_override_computation(field):
            continue  # Sending an unchanged price prevents Odoo from recomputing it for a new quantity.
        if not field.readonly and field.type != "one2many":
            record_input.unchanged_values[name] = record_input.serialize_value(name)
        del record_input.values[name]


def _can_override_computation(field: Field) -> bool:
    return not (field.readonly or field.related or field.name in (*SYSTEM_FIELDS, "state"))


async def _check_read_only_fields(ctx: CallContext, model: Model, inputs: list[RecordInput]) -> None:
    """Replace each value of a read-only field with an error. A new record's default `state` is dropped silently."""
    fields = collect_written_fields(inputs)
    unsettable_fields = {field for field in fields if not await is_settable_on_create(ctx, model, field)}
    has_unsettable_state = any(field.name == "state" for field in unsettable_fields)
    default_state = await _fetch_default_state(ctx, model) if has_unsettable_state else None
    for record_input in inputs:
        if not record_input.ids and "state" in record_input.values and record_input.values["state"] == default_state:
            del record_input.values["state"]
        await _reject_read_only_values(ctx, record_input, unsettable_fields)


async def _reject_read_only_values(ctx: CallContext, record_input: RecordInput, unsettable_fields: set[Field]) -> None:
    for name in list(record_input.values):
        field = record_input.fields[name]
        if name in record_input.editable_fields and name != "state" and not field.rules.write_hint:
            continue
        if field in unsettable_fields or _is_blocked_by_state(ctx, record_input, field):
            record_input.errors[name] = await _build_read_only_error(ctx, record_input.model, field)
            del record_input.values[name]


def _is_blocked_by_state(ctx: CallContext, record_input: RecordInput, field: Field) -> bool:
    """Return whether `field` would change while the record's `state` makes it read-only, unless in `open_fields`."""
    changes_read_only_value = any(
        field.is_readonly_in_state(row.get("state")) and record_input.is_field_changed(field.name, row)
        for row in record_input.stored_rows
    )
    return changes_read_only_value and not ctx.policy.has_open_field_rule(record_input.model.name, field.name)


async def _fetch_default_state(ctx: CallContext, model: Model) -> Any:
    return (await fetch_default_values(ctx.odoo, model.name, ["state"])).get("state", "draft")


async def _build_read_only_error(ctx: CallContext, model: Model, field: Field) -> InvalidInputError:
    if write_hint := field.rules.write_hint:
        return InvalidInputError(f"{field} can't be set. {write_hint}")
    message = f"{field} is read-only in the record's current state." if field.states else f"{field} is read-only."
    if field.depends and field.name != "state":
        message += f" Odoo computes it from {', '.join(field.depends[:3])}."
    if buttons := await _find_workflow_buttons(ctx, model):
        message += f" To change the record's state, use odoo_call_method: {', '.join(buttons[:MAX_SUGGESTED_BUTTONS])}."
    return InvalidInputError(message)


async def _find_workflow_buttons(ctx: CallContext, model: Model) -> list[str]:
    """Return the method buttons of the form view that the policy allows, except navigation buttons."""
    names = (
        button.name
        for button in (await load_view_or_empty(ctx, model.name)).buttons
        if not (button.is_action or NAVIGATION_BUTTON_PATTERN.search(button.name))
        and ctx.policy.is_action_allowed(model.name, button.name)
    )
    return list(dict.fromkeys(names))
