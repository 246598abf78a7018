"""Determines which fields a caller may set."""

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.model_rules.conventions import SYSTEM_FIELDS
from app.schema.fields import Field, Model
from app.schema.form_views import load_form
from app.schema.views import load_view


async def is_settable_on_create(ctx: CallContext, model: Model, field: Field) -> bool:
    """Return whether the caller may set `field` on a new record."""
    if field.name in SYSTEM_FIELDS:
        return False
    if ctx.policy.has_open_field_rule(model.name, field.name):
        return True
    if field.rules.write_hint:
        return False
    if field.name == "state":
        return not field.readonly and not await _has_readonly_statusbar(ctx, model)
    if not field.is_readonly_in_state("draft") or field.required or (field.stored and not field.depends):
        return True
    return await _is_editable_in_form(ctx, model, field)


async def _is_editable_in_form(ctx: CallContext, model: Model, field: Field) -> bool:
    try:
        form_field = (await load_form(ctx, model.name)).fields.get(field.name)
    except AccessDeniedError, RejectedError, InvalidInputError:
        return False
    return bool(form_field and form_field.is_editable({}))


async def _has_readonly_statusbar(ctx: CallContext, model: Model) -> bool:
    try:
        view = await load_view(ctx, model.name)
    except AccessDeniedError:
        return True
    return any(node.name == "state" and node.is_readonly_statusbar for node in view.fields)
