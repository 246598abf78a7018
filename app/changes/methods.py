"""Plans a method call. Many methods write their arguments to the record, so the arguments are checked as a write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from app import Json
from app.changes.authorization import check_record_change_allowed
from app.changes.change import Change, RecordChange
from app.changes.guards.bank_accounts import find_e_invoice_side_effects
from app.changes.guards.contacts import get_mirrored_contact_fields
from app.changes.guards.runner import run_method_guards
from app.changes.guards.wizards import find_wizard_side_effects
from app.changes.intents import MethodCall, RecordValues
from app.changes.record_input import RecordInput
from app.changes.side_effects import (
    build_action_change,
    build_implied_write,
    build_record_changes,
    check_and_lock_records,
    get_fields_to_inspect,
)
from app.changes.validation import build_validated_inputs
from app.context.call_context import CallContext, InputSource
from app.context.unit_of_work import WriteContext
from app.errors import ForbiddenError, InvalidInputError, truncate_repr
from app.model_rules.conventions import ARCHIVE_FIELDS, METHOD_CONTEXT
from app.odoo.channels import RpcRequest
from app.policy import defaults
from app.policy.rules import matches_any_glob
from app.rows.by_id import require_rows
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model, load_model
from app.schema.label_rules import resolve_label_rules, resolve_method_rules
from app.schema.model_traits import is_wizard
from app.values.references import ID_PATTERN, is_id

# Maps each generic ORM method to its policy action.
GENERIC_METHODS = {
    "create": "create",
    "name_create": "create",
    "copy": "create",
    "write": "write",
    "action_archive": "write",
    "action_unarchive": "write",
    "toggle_active": "write",
    "unlink": "unlink",
}


async def plan_method_call(ctx: WriteContext, call: MethodCall) -> Change:
    """Return the change for `call`, with its records locked and its side effects included."""
    model, method = call.model, call.method
    is_generic = is_generic_method(model, method)
    action = GENERIC_METHODS[method] if is_generic else method
    await resolve_method_rules(ctx, model.name, method, action)
    if call.opened_by:
        await resolve_label_rules(ctx, call.opened_by.model)
    if method == "copy":
        return await _plan_copy(ctx, call)
    is_arbitrary = call.has_caller_arguments and not is_generic
    ctx.policy.check_action(model.name, action)
    if is_arbitrary:
        ctx.policy.check_arbitrary_method(model.name, method)
    if call.ids:
        record_change = await build_action_change(ctx, model, action, call.ids, locked_rows=call.locked_rows)
    else:  # RPC doesn't distinguish record methods from model methods, so an id-like `args[0]` is treated as ids.
        record_change = RecordChange(model.name, action, parse_leading_ids(call.args) if is_arbitrary else [])
        await check_and_lock_records(ctx, model, action, record_change.ids)
    side_effects = await _find_method_side_effects(ctx, call, record_change, is_arbitrary=is_arbitrary)
    record_change = replace(
        record_change,
        side_effects=(*record_change.side_effects, *side_effects),
        input_fields=tuple(call.input_fields or ()),
    )
    request = RpcRequest(model.name, method, [call.ids, *call.args] if call.ids else call.args, call.kwargs)
    context = ctx.odoo.context | METHOD_CONTEXT
    return Change(model.name, [record_change], context, request, has_caller_arguments=is_arbitrary)


def is_generic_method(model: Model, method: str) -> bool:
    """Return whether `method` is a generic ORM method of `model`.

    On a model without an archive field, such as a wizard, `action_archive` is a custom method.
    """
    is_archive_method = method != "write" and GENERIC_METHODS.get(method) == "write"
    return bool(model.filter_existing_fields(*ARCHIVE_FIELDS)) if is_archive_method else method in GENERIC_METHODS


def parse_leading_ids(args: Sequence[Any]) -> list[int]:
    """Parse `args[0]` as ids, or return [] on failure. Like Odoo, accept a single id and numeric strings."""
    items = args[0] if args and isinstance(args[0], list) else args[:1]
    ids = [int(item) if isinstance(item, str) and ID_PATTERN.fullmatch(item) else item for item in items]
    return ids if all(map(is_id, ids)) else []


async def _find_method_side_effects(
    ctx: WriteContext, call: MethodCall, record_change: RecordChange, *, is_arbitrary: bool
) -> list[RecordChange]:
    """Return the side effects of `call`. `is_arbitrary` marks a custom method with the caller's own arguments."""
    model, ids = call.model, record_change.ids
    side_effects = [*await run_method_guards(ctx, model, call.method, ids)]
    if call.opened_by:
        side_effects.append(call.opened_by)
    if is_arbitrary:
        side_effects += await _find_argument_side_effects(ctx, call, ids)
        side_effects += await _find_attachment_side_effects(ctx, call)
        if ids and await is_wizard(ctx, model.name):
            side_effects += await find_wizard_side_effects(ctx, model, ids, call.input_fields)
    elif record_change.action == "write":
        archive_field = model.filter_existing_fields(*ARCHIVE_FIELDS)[0]
        side_effects += (await build_implied_write(ctx, model, ids, {archive_field: False})).side_effects
    return side_effects


async def _plan_copy(ctx: WriteContext, call: MethodCall) -> Change:
    model, [default_values] = call.model, call.args
    source_change = await build_action_change(ctx, model, "create", call.ids)
    inputs = await build_validated_inputs(ctx, model, [RecordValues([], default_values) for _ in call.ids])
    _reject_mirrored_contacts(inputs[0])
    if inherited_fields := get_fields_to_inspect(model, list(inputs[0].values)):  # The guards need the copied values.
        source_rows = await get_row_reader(ctx, model.name).read_rows(call.ids, inherited_fields)
        for record_input, row in zip(inputs, source_rows, strict=True):
            record_input.defaults |= row
    copy_changes = await build_record_changes(ctx, inputs)
    side_effects = (effect for change in (*copy_changes, source_change) for effect in change.side_effects)
    record_change = replace(copy_changes[0], side_effects=tuple(side_effects))
    request = RpcRequest(model.name, "copy", [call.ids, record_change.after], {})
    return Change(model.name, [record_change], ctx.odoo.context, request)


def _reject_mirrored_contacts(copy_input: RecordInput) -> None:
    """Raise if `copy_input` sets a contact field, since Odoo would write copied values such as the email back to it."""
    writable_fields = (field for field in copy_input.model.fields.values() if not field.readonly)
    contact_paths = (path for field in writable_fields for path in get_mirrored_contact_fields(field))
    contact_fields = {path.partition(".")[0] for path in contact_paths}
    if contact_fields & copy_input.values.keys():
        raise InvalidInputError(f"Copy without {', '.join(contact_fields)}, and write it afterwards.")


async def _find_argument_side_effects(ctx: WriteContext, call: MethodCall, ids: list[int]) -> list[RecordChange]:
    """Return a policy-checked change for each dict of field values in the arguments, which the method may write."""
    model, method = call.model, call.method
    if method in defaults.MESSAGE_METHODS:
        await _check_message_arguments(ctx, call)
        return []
    if ctx.policy.has_exact_open_rule(model.name, method):
        return []
    try:
        records = [
            RecordValues(ids, values)
            for argument in (*call.args, call.kwargs)
            for values in _iter_field_values(model, argument)
        ]
        api_ctx = ctx.with_input_source(InputSource.ODOO_API)
        inputs = await build_validated_inputs(api_ctx, model, records, include_unchanged=True)
        record_changes = await build_record_changes(ctx, inputs)
        for record_change in record_changes:
            check_record_change_allowed(ctx.policy, record_change)
    except (ForbiddenError, InvalidInputError) as error:
        hint = ctx.policy.format_resolution_hint(f'add "{model.name}:{method}" to `open`')
        raise error.with_message(f"{error} {method} may write its arguments, so they are checked. {hint}") from None
    return record_changes


async def _find_attachment_side_effects(ctx: WriteContext, call: MethodCall) -> list[RecordChange]:
    """Return the side effects of the attachments that an e-invoice method would import."""
    if not matches_any_glob(call.model.rules.e_invoice_methods, call.method):
        return []
    args_after_ids = call.args if call.ids else call.args[1:]
    args = [call.kwargs["attachment_ids"]] if "attachment_ids" in call.kwargs else args_after_ids
    attachment_ids = _parse_attachment_ids(args[0]) if args and args[0] else []
    await require_rows(ctx, await load_model(ctx, "ir.attachment"), attachment_ids, [])
    return await find_e_invoice_side_effects(ctx, attachment_ids)


def _parse_attachment_ids(value: Any) -> list[int]:
    if not (ids := parse_leading_ids([value])):
        raise InvalidInputError(f"`attachment_ids` takes a list of ids, not {truncate_repr(value)}.")
    return ids


def _iter_field_values(model: Model, argument: Any) -> Iterator[Json]:
    """Yield, for each dict at any depth of `argument`, the items whose keys are fields of `model`."""
    match argument:
        case dict():
            values, other_items = _partition_field_values(model, argument)
            if values:
                yield values
            yield from _iter_field_values(model, other_items)
        case [0 | 1, _, dict()]:
            raise ForbiddenError(f"Commands for lines can be checked only under a field of {model.name}.")
        case list():
            for item in argument:
                yield from _iter_field_values(model, item)
        case str() if argument in model.denied_fields:
            raise ForbiddenError(model.denied_fields[argument])


def _partition_field_values(model: Model, argument: Json) -> tuple[Json, list[Any]]:
    values = {key: item for key, item in argument.items() if key in model.fields or key in model.denied_fields}
    return values, [item for key, item in argument.items() if key not in values]


async def _check_message_arguments(ctx: CallContext, call: MethodCall) -> None:
    if call.method == "message_post" and len(call.args) > (0 if call.ids else 1):
        raise InvalidInputError("message_post takes only the record's id in `args`. Pass other arguments in `kwargs`.")
    if unknown := call.kwargs.keys() - set(defaults.MESSAGE_KEYWORDS.split()):
        raise ForbiddenError(
            f"{call.method} is open only with these `kwargs`: {defaults.MESSAGE_KEYWORDS}. Not with {sorted(unknown)}."
        )
    if attachment_ids := call.kwargs.get("attachment_ids"):
        ids = _parse_attachment_ids(attachment_ids)
        await require_rows(ctx, await load_model(ctx, "ir.attachment"), ids, [])
