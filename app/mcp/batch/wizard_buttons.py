"""Checks the wizard button of a step before the step has opened its wizard."""

from contextlib import suppress

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, truncate_repr
from app.mcp.tools.methods import CallMethodArguments
from app.odoo.metadata import load_action
from app.operations.buttons import find_buttons, find_visible_buttons
from app.operations.client_actions import is_wizard_action
from app.operations.wizards.form import PRIMARY_BUTTON
from app.operations.wizards.repository import Wizard
from app.schema.fields import load_model
from app.schema.views import Button, load_view


async def check_wizard_button(ctx: CallContext, arguments: CallMethodArguments) -> None:
    """Raise `InvalidInputError` if the wizard that `arguments` open is known, and its view lacks `wizard.button`."""
    name = arguments.wizard.button
    if name.casefold() in ("", PRIMARY_BUTTON) or arguments.wizard.token:
        return
    model, buttons = "", []
    for opener in await find_visible_buttons(ctx, arguments.model, arguments.method):
        if not (wizard := await _find_wizard(ctx, arguments, opener)):
            return
        model = wizard.model
        buttons += (await load_view(ctx.with_odoo_context(wizard.context), model, view_id=wizard.view_id)).buttons
    if model and not find_buttons(buttons, name):
        names = ", ".join(dict.fromkeys(f"{button.name} ({button.label})" for button in buttons))
        raise InvalidInputError(f"The wizard {model} has no button {truncate_repr(name)}. Its buttons: {names}.")


async def _find_wizard(ctx: CallContext, arguments: CallMethodArguments, opener: Button) -> Wizard | None:
    """Return the wizard that `opener` opens, or None if only pressing `opener` reveals it."""
    if opener.is_action:
        with suppress(AccessDeniedError, NotFoundError):
            action = await load_action(ctx.odoo, opener.name)
            return Wizard.from_action(action, ctx.odoo.context, None) if is_wizard_action(action) else None
        model = arguments.wizard.model
    else:
        model = (await load_model(ctx, arguments.model)).rules.wizard_buttons.get(opener.name, "")
    return Wizard(model=model, context={}) if model else None
