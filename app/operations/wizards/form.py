"""Opens a wizard's form, and plans its submission."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from app import Json
from app.approvals.wizard_fields import is_composer_relation
from app.changes.authorization import find_approval_reasons
from app.changes.change import Change, ChangeKind, RecordChange
from app.changes.intents import MethodCall, RecordValues, SaveIntent
from app.changes.rule_coverage import apply_covering_rules
from app.context.unit_of_work import WriteContext
from app.errors import InvalidInputError, truncate_repr
from app.forms.onchange_runner import open_new_form
from app.forms.state import Form, load_stored_values
from app.model_rules.conventions import FINISHED_WIZARD_STATES
from app.odoo.metadata import get_persistent_models
from app.operations.button_press import plan_button_press
from app.operations.buttons import build_active_context, find_buttons
from app.operations.plan import Plan
from app.operations.wizards.repository import Wizard
from app.rows.row_filter import get_row_reader
from app.schema import expressions
from app.schema.fields import Model, load_model
from app.schema.form_views import load_form
from app.schema.label_rules import resolve_label_rules, resolve_method_rules
from app.schema.model_traits import is_wizard
from app.schema.views import Button, View, load_view
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

MAX_TEXT_LENGTH = 500
PRIMARY_BUTTON = "primary"
# Without this default, Odoo first fills a wizard's composer for the first record. Every email would then include that
# record's recipients and attachments.
MASS_MAIL_CONTEXT = {"default_composition_mode": "mass_mail"}


class WizardResponse(NamedTuple):
    """The return value of a wizard's button, and the Odoo context for any follow-up wizard."""

    returned: Any
    context: Json


@dataclass(frozen=True)
class WizardForm:
    """A wizard's form, with its initial values."""

    ctx: WriteContext
    wizard: Wizard
    model: Model
    view: View
    form: Form

    @classmethod
    async def open(cls, ctx: WriteContext, wizard: Wizard) -> Self:
        """Load the view of `wizard`, and its stored or default values."""
        ctx = ctx.with_odoo_context(wizard.context)
        model = await load_model(ctx, wizard.model, "write" if wizard.record_id else "create")
        if len(wizard.context.get("active_ids", ())) > 1 and any(map(is_composer_relation, model.fields.values())):
            ctx = ctx.with_odoo_context(MASS_MAIL_CONTEXT)
        view = await load_view(ctx, model.name, view_id=wizard.view_id)
        await resolve_label_rules(ctx, model.name, view.buttons)
        form = Form(ctx, await load_form(ctx, model.name, wizard.view_id, include_display_only=True), wizard.record_id)
        if wizard.record_id:
            await load_stored_values([form])
        else:
            form = await open_new_form(form, {})
        return cls(ctx, wizard, model, view, form)

    def get_prompt_text(self) -> str:
        """Return the visible text of the view, such as the question of a confirmation dialog."""
        eval_context = self.form.build_eval_context()
        return " ".join(text.name for text in self.view.texts if not text.is_hidden(eval_context))[:MAX_TEXT_LENGTH]

    def get_visible_buttons(self, eval_context: Json) -> list[Button]:
        """Return the buttons that are visible for `eval_context`, with primary buttons first."""
        buttons = [button for button in self.view.buttons if not button.is_hidden(eval_context)]
        return sorted(buttons, key=lambda button: not button.is_primary)

    async def plan_submission(self, values: Json, button_name: str, *, is_dry_run: bool) -> Plan[WizardResponse]:
        """Plan saving `values` and pressing the button `button_name`.

        A transient record that needs no approval is saved immediately, since planning the press requires its values.
        A dry run saves only a new record, since the real call would inherit the values of an existing one.
        """
        ctx, model = self.ctx, self.model
        ids = [self.wizard.record_id] if self.wizard.record_id else []
        # A dialog may also edit a persistent record. The model is assumed persistent if Odoo can't list its models.
        is_transient = await get_persistent_models(ctx.odoo) and await is_wizard(ctx, model.name)
        kind = ChangeKind.TRANSIENT if is_transient else ChangeKind.STANDARD
        change = await plan_change(
            ctx, SaveIntent(model, [RecordValues(ids, values)], kind, view_id=self.wizard.view_id)
        )
        [record_change] = change.record_changes
        automatic_values = record_change.automatic_values | self.wizard.volatile_values
        change = replace(change, record_changes=[replace(record_change, automatic_values=automatic_values)])
        eval_context = self.form.build_eval_context() | record_change.after | record_change.form_values
        button = self._select_button(button_name, eval_context)
        ctx.policy.check_action(model.name, button.name)

        async def save_record() -> int:
            record_id = (await apply_change(ctx, change)).ids[0]
            if is_transient:
                ctx.work.journal.exempt_records.add((model.name, record_id))
            else:  # If the button then needs approval, the approved run must not create a second record.
                self.wizard.record_id = record_id
            return record_id

        async def plan_press(record_id: int) -> Plan[WizardResponse]:
            return await self._plan_button_press(button, record_id, eval_context, list(values))

        if ids and not record_change.after:
            return await plan_press(ids[0])
        if (
            is_transient
            and not (is_dry_run and ids)
            and not find_approval_reasons(ctx.policy, [change], ctx.work.journal)
        ):
            return await plan_press(await save_record())
        press = Change(model.name, [RecordChange(model.name, button.name)], ctx.odoo.context)
        press = await apply_covering_rules(ctx, press)
        return await Plan(ctx, change, save_record, predicted_changes=[press]).chain_plan(
            plan_press, {"Wizard button": button.label}
        )

    async def fetch_volatile_values(self, press: Change | None) -> Json:
        """Return the non-empty `has_volatile_default` values of the wizard record that `press` targets."""
        names = [name for name, field in self.model.fields.items() if field.rules.has_volatile_default]
        if not (names and press and (ids := press.record_changes[0].ids)):
            return {}
        [row] = await get_row_reader(self.ctx, self.model.name).read_rows(ids, names)
        return {name: row[name] for name in names if row[name]}

    async def has_finished(self, action: Json) -> bool:
        """Return True if `action` reopens this wizard with a `state` in `FINISHED_WIZARD_STATES`."""
        if action["res_model"] != self.model.name or not action.get("res_id") or "state" not in self.model.fields:
            return False
        [row] = await get_row_reader(self.ctx, self.model.name).read_rows([action["res_id"]], ["state"])
        return row["state"] in FINISHED_WIZARD_STATES

    async def _plan_button_press(
        self, button: Button, record_id: int, eval_context: Json, input_fields: list[str]
    ) -> Plan[WizardResponse]:
        ctx = self.ctx.with_odoo_context(expressions.evaluate_context(button.context, eval_context | {"id": record_id}))
        opener = self.wizard.opener
        if opener and opener.ids:  # The button's own press, possibly in an earlier call, was not approved.
            await resolve_method_rules(ctx, opener.model, opener.button, opener.button)
        opened_by = RecordChange(opener.model, opener.button, opener.ids) if opener else None
        call = MethodCall(self.model, button.name, [record_id], input_fields=input_fields, opened_by=opened_by)

        async def add_context(returned: Any) -> WizardResponse:
            return WizardResponse(returned, ctx.odoo.context | build_active_context(self.model.name, [record_id]))

        return (await plan_button_press(ctx, button, call)).map_result(add_context)

    def _select_button(self, name: str, eval_context: Json) -> Button:
        buttons = self.get_visible_buttons(eval_context)
        matches = buttons[:1] if name.casefold() == PRIMARY_BUTTON else find_buttons(buttons, name)
        if not matches:
            names = ", ".join(f"{button.name} ({button.label})" for button in buttons)
            raise InvalidInputError(
                f"The wizard {self.model.name} has no button {truncate_repr(name)}. Its buttons: {names}."
            )
        return matches[0]
