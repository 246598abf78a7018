"""Implements `execute_kw`. Generic ORM methods get the tools' checks, and other methods become a `MethodCall`."""

import re
from typing import Any

from app import Json
from app.changes.intents import DeleteIntent, Intent, MethodCall, RecordValues, SaveIntent
from app.changes.methods import GENERIC_METHODS, parse_leading_ids
from app.context.call_context import CallContext, InputSource
from app.context.unit_of_work import WriteContext
from app.errors import (
    ForbiddenError,
    InvalidInputError,
    NeedsApprovalError,
    UnsupportedError,
    find_close_matches,
    format_suggestions,
    truncate_repr,
)
from app.model_rules.conventions import ARCHIVE_FIELDS, NAVIGATION_BUTTON_PATTERN
from app.odoo.introspection import has_method
from app.operations.buttons import require_state_allows_method
from app.operations.client_actions import is_wizard_action
from app.operations.parameters import bind_arguments, parse_record_ids
from app.operations.plan import Plan
from app.queries import raw_reads
from app.queries.raw_reads import RawResult
from app.rows.redaction import UnredactedValue
from app.rows.row_filter import has_row_filter
from app.schema.fields import Model, load_model
from app.schema.label_rules import resolve_label_rules
from app.schema.views import load_button_labels, load_view_or_empty
from app.values.conversion import HTML_TAG
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

MAX_SUGGESTED_BUTTONS = 8
METHOD_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,127}")
UNKNOWN_METHOD_PATTERN = re.compile("does not (exist|have)|has no attribute")
WIZARD_NOTE = "Odoo opened a wizard, so the work is not done. Use odoo_call_method."


async def plan_execute_kw(
    ctx: WriteContext, model_name: str, method: str, args: list[Any], kwargs: Json
) -> Plan[RawResult]:
    """Plan a call of `method`, whose `args`, `kwargs` and result have the form of Odoo's external API."""
    ctx = ctx.with_input_source(InputSource.ODOO_API)
    model = await load_model(ctx, model_name)
    if is_read_method(method):
        return Plan.from_result(ctx, await call_read_method(ctx, model, method, args, kwargs))
    intent = await build_intent(ctx, model, method, args, kwargs)
    is_custom_method = method not in GENERIC_METHODS
    if is_custom_method and isinstance(intent, MethodCall) and (ids := intent.ids or parse_leading_ids(intent.args)):
        await require_state_allows_method(ctx, model, method, ids)

    async def build_result(returned: Any) -> RawResult:
        if method == "create" and not isinstance(bind_arguments(method, args, kwargs)["vals_list"], list):
            [returned] = returned
        note = WIZARD_NOTE if is_wizard_action(returned) else ""
        return RawResult(result=UnredactedValue(model.name, returned), note=note)

    return (await plan_intent(ctx, model, intent)).map_result(build_result)


def is_read_method(method: str) -> bool:
    """Return True if `method` is one of Odoo's generic methods that only read."""
    return method in raw_reads.READ_HANDLERS


async def call_read_method(ctx: CallContext, model: Model, method: str, args: list[Any], kwargs: Json) -> RawResult:
    """Call a `method` for which `is_read_method` is true."""
    return await raw_reads.READ_HANDLERS[method](ctx, model, method, bind_arguments(method, args, kwargs))


async def build_intent(ctx: CallContext, model: Model, method: str, args: list[Any], kwargs: Json) -> Intent:
    """Return the intent of a `method` that may change data, given its arguments in the form of Odoo's API."""
    await check_method_name(ctx, model, method)
    if method not in GENERIC_METHODS:
        await resolve_label_rules(ctx, model.name)
    ctx.policy.check_action(model.name, GENERIC_METHODS.get(method, method))
    if method in GENERIC_METHODS:
        return _build_generic_intent(model, method, bind_arguments(method, args, kwargs))
    if "ids" in kwargs and not args:  # Odoo's JSON-2 API passes the ids by this keyword.
        args, kwargs = [kwargs["ids"]], {name: value for name, value in kwargs.items() if name != "ids"}
    ctx.policy.check_arbitrary_method(model.name, method)
    if method == "message_post" and HTML_TAG.search(str(kwargs.get("body"))):
        kwargs = {"body_is_html": True} | kwargs  # Odoo 17 and later would otherwise escape the tags.
    if await _is_record_method(ctx, model, method):
        ids = _require_ids(parse_record_ids(args[0] if args else None, method), method)
        return MethodCall(model, method, ids, args[1:], kwargs)
    return MethodCall(model, method, [], args, kwargs)


async def check_method_name(ctx: CallContext, model: Model, method: str) -> None:
    """Raise if `method` is private or doesn't match `METHOD_NAME_PATTERN`."""
    if method.startswith("_"):
        raise ForbiddenError("Odoo's private methods, whose names start with _, can't be called from outside.")
    if not METHOD_NAME_PATTERN.fullmatch(method):
        raise await _build_unknown_method_error(ctx, model, method)


async def require_existing_method(ctx: CallContext, model: Model, action: str) -> None:
    """Raise if the policy action `action` is a method name that `model` lacks. This may send a request to Odoo."""
    if action in GENERIC_METHODS or not METHOD_NAME_PATTERN.fullmatch(action):
        return
    is_button = any(button.name == action for button in (await load_view_or_empty(ctx, model.name)).buttons)
    if not is_button and not await has_method(ctx.odoo, model.name, action):
        raise await _build_unknown_method_error(ctx, model, action) from None


async def plan_intent(ctx: WriteContext, model: Model, intent: Intent) -> Plan[Any]:
    """Plan `intent` as one transaction, whose execution returns the return value of Odoo's method."""
    change = await plan_change(ctx, intent)

    async def execute_change() -> Any:
        try:
            return (await apply_change(ctx, change)).result
        except NeedsApprovalError:
            if isinstance(intent, MethodCall):
                await require_existing_method(ctx, model, intent.method)
            raise
        except UnsupportedError as error:
            if isinstance(intent, MethodCall) and UNKNOWN_METHOD_PATTERN.search(error.message):
                raise await _build_unknown_method_error(ctx, model, intent.method) from None
            raise

    return Plan(ctx, change, execute_change)


async def _is_record_method(ctx: CallContext, model: Model, method: str) -> bool:
    """Return True if the first argument must be record ids: `method` is a button, or `model` has a row filter."""
    buttons = (await load_view_or_empty(ctx, model.name)).buttons
    return any(button.name == method for button in buttons) or await has_row_filter(ctx, model.name)


def _build_generic_intent(model: Model, method: str, arguments: Json) -> Intent:
    if method == "create":
        return _build_create_intent(model, arguments.get("vals_list"))
    if method == "name_create":
        if not isinstance(arguments.get("name"), str):
            raise InvalidInputError('name_create takes the name: "args": ["Acme"].')
        return MethodCall(model, method, [], [arguments["name"]])
    if method not in ("write", "copy", "unlink") and not model.filter_existing_fields(*ARCHIVE_FIELDS):
        raise InvalidInputError(f"{model.name} records can't be archived.")

    ids = _require_ids(arguments["ids"], method)
    match method:
        case "write":
            return SaveIntent(model, [RecordValues(ids, arguments.get("vals"))], use_form=False)
        case "copy":
            return MethodCall(model, method, ids, [arguments.get("default") or {}])
        case "unlink":
            return DeleteIntent(model, ids)
    return MethodCall(model, method, ids)


def _build_create_intent(model: Model, vals_list: Any) -> SaveIntent:
    if vals_list == []:
        raise InvalidInputError("create takes the values of at least one record.")
    records = vals_list if isinstance(vals_list, list) else [vals_list]
    return SaveIntent(model, [RecordValues([], values) for values in records], use_form=False)


def _require_ids(ids: list[int], method: str) -> list[int]:
    if not ids:
        raise InvalidInputError(f"{method} acts on records, and no ids were given.")
    return ids


async def _build_unknown_method_error(ctx: CallContext, model: Model, method: str) -> InvalidInputError:
    labels = await load_button_labels(ctx, model)
    matches = find_close_matches(method, [*labels, *labels.values(), *raw_reads.READ_HANDLERS, *GENERIC_METHODS])
    hint = format_suggestions(matches) or _format_main_buttons(labels)
    return InvalidInputError(f"{model.name} has no method {truncate_repr(method)}.{hint}")


def _format_main_buttons(labels_by_name: dict[str, str]) -> str:
    labels = [label for name, label in labels_by_name.items() if label and not NAVIGATION_BUTTON_PATTERN.search(name)]
    labels = list(dict.fromkeys(labels))
    suffix = ", and more in odoo_describe_model" if len(labels) > MAX_SUGGESTED_BUTTONS else ""
    return f" Its buttons: {', '.join(labels[:MAX_SUGGESTED_BUTTONS]) or 'none'}{suffix}."
