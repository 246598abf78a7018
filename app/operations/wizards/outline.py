"""Describes the wizard that a button would open, without pressing the button."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from app import Json
from app.changes.change import Change, RecordChange
from app.changes.input_parser import build_record_input
from app.changes.record_input import RecordInput
from app.changes.rule_coverage import apply_covering_rules
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, NotFoundError
from app.odoo.metadata import load_action
from app.operations.buttons import find_buttons, find_visible_buttons
from app.operations.client_actions import is_wizard_action
from app.operations.name_lookups import NameLookup, list_references, look_up_references
from app.operations.wizards.flow import WizardInput
from app.operations.wizards.form import PRIMARY_BUTTON
from app.schema.fields import Model, load_model
from app.schema.label_rules import resolve_label_rules
from app.schema.views import Button, load_view_or_empty


@dataclass(frozen=True)
class WizardOutline:
    """The `input` for the wizard that a button of `opener_model` opens."""

    ctx: CallContext
    opener_model: Model
    model: Model | None  # None if only pressing the button reveals the wizard's model.
    input: WizardInput

    @classmethod
    async def load(cls, ctx: CallContext, opener_model: Model, method: str, wizard_input: WizardInput) -> Self:
        """Return the outline for the button `method`, which may be a label."""
        buttons = await find_visible_buttons(ctx, opener_model.name, method)
        model_names = {await _find_wizard_model(ctx, opener_model, button) for button in buttons}
        model_name = (model_names.pop() if len(model_names) == 1 else "") or wizard_input.model
        return cls(ctx, opener_model, await load_model(ctx, model_name) if model_name else None, wizard_input)

    async def build_record_input(self) -> RecordInput:
        """Return the converted values of `input`, with their references unresolved.

        If `model` is unknown, only the many2one fields that `opener_model` also has are converted.
        """
        if self.model:
            return await build_record_input(self.ctx, self.model, [], self.input.values)
        return await build_record_input(self.ctx, self.opener_model, [], self._select_shared_relations())

    async def check_input(self) -> list[NameLookup]:
        """Return the lookups of the names and ids in `input`. Raise the first error of a value or a name."""
        record_input = await self.build_record_input()
        errors = [error for node in record_input.iter_tree() for error in node.errors.values()]
        lookups = await look_up_references(self.ctx, list_references([record_input]))
        for error in (*errors, *(lookup.error for lookup in lookups)):
            if error:
                raise error
        return lookups

    async def build_submission(self) -> list[Change]:
        """Return a list with the change that pressing `input.button` would be, or [] if that button is unknown."""
        if not (self.model and self.input.button):
            return []
        buttons = (await load_view_or_empty(self.ctx, self.model.name)).buttons
        await resolve_label_rules(self.ctx, self.model.name, buttons)
        if self.input.button.casefold() == PRIMARY_BUTTON:
            matches = sorted(buttons, key=lambda button: not button.is_primary)
        else:
            matches = find_buttons(buttons, self.input.button)
        name = self.model.name
        presses = [Change(name, [RecordChange(name, button.name)], self.ctx.odoo.context) for button in matches[:1]]
        return [await apply_covering_rules(self.ctx, press) for press in presses]

    def _select_shared_relations(self) -> Json:
        fields = self.opener_model.fields
        values = self.input.values.items()
        return {name: value for name, value in values if name in fields and fields[name].type == "many2one"}


async def _find_wizard_model(ctx: CallContext, model: Model, button: Button) -> str:
    """Return the model of the wizard that `button` opens, or "" if it is unknown."""
    if not button.is_action:
        return model.rules.wizard_buttons.get(button.name, "")
    with suppress(AccessDeniedError, NotFoundError):
        if is_wizard_action(action := await load_action(ctx.odoo, button.name)):
            return str(action["res_model"])
    return ""
