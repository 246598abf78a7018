"""Names the button that `PRIMARY_BUTTON` will identify in a wizard that is not open yet."""

from collections.abc import Iterator
from contextlib import suppress

from app.approvals.formatting import DisplayValue
from app.context.call_context import CallContext
from app.errors import ForbiddenError, InvalidInputError
from app.model_rules import get_model_rules
from app.operations.buttons import find_visible_buttons
from app.operations.wizards.form import PRIMARY_BUTTON
from app.schema.fields import load_model
from app.schema.views import Button, load_view_or_empty


async def describe_primary_button(ctx: CallContext, model: str, method: str, button: str) -> list[DisplayValue]:
    """If `button` is `PRIMARY_BUTTON`, return its label in each wizard that the button `method` of `model` may open."""
    if button.casefold() != PRIMARY_BUTTON:
        return []
    methods = {method, *(opener.name for opener in await find_visible_buttons(ctx, model, method))}
    openers = (opener for opener in get_model_rules(model).wizard_openers if opener.method in methods)
    values = []
    for name in dict.fromkeys(wizard for opener in openers for wizard in opener.wizards):
        with suppress(InvalidInputError, ForbiddenError):  # Odoo may lack the wizard, or the role may deny it.
            view = await load_view_or_empty(ctx, (await load_model(ctx, name)).name)
            labels = " or ".join(_iter_primary_labels(view.buttons))
            values.append(DisplayValue(label=f"“{button}” in {name} is", after=labels))
    return values


def _iter_primary_labels(buttons: list[Button]) -> Iterator[str]:
    """Yield the label of each button that may be the first visible one, with primary buttons first."""
    for button in sorted(buttons, key=lambda button: not button.is_primary):
        yield button.label
        if not button.invisible_conditions:
            return
