"""Handles the wizard of one call: submits the caller's input, or stores the wizard and requests input."""

import secrets
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from app import Json
from app.context.unit_of_work import WriteContext
from app.errors import InvalidInputError, NeedsApprovalError, NotFoundError, RejectedError, ServiceError
from app.model_rules import get_model_rules
from app.operations.client_actions import get_action_record_ids, is_wizard_action
from app.operations.method_result import MethodResult, build_method_result
from app.operations.plan import Plan, suppress_read_errors
from app.operations.relation_snapshot import RelationSnapshot
from app.operations.wizards.description import WizardDescription, describe_wizard
from app.operations.wizards.form import WizardForm, WizardResponse
from app.operations.wizards.repository import PendingWizard, PendingWizardRepository, Wizard
from app.results import Result
from app.rows.by_id import find_rows
from app.schema.fields import Model
from app.storage import Scope

INVALID_TOKEN_MESSAGE = "This wizard token was used, has expired or is another caller's. Press the button again."


class WizardInput(NamedTuple):
    """The `wizard` argument of a call."""

    values: Json
    button: str
    token: str
    model: str

    def get_submitted_arguments(self) -> Json:
        """Return `button` and `values` by label, or an empty dict if the call submits no wizard."""
        if not self.button:
            return {}
        return {"Wizard button": self.button, "Wizard values": self.values or "Odoo's defaults"}


class NeedsInputResult(Result):
    """The result of `odoo_call_method` while a wizard awaits input."""

    has_change_id = False

    status: Literal["needs_input"] = "needs_input"
    answered: str = ""
    wizard: WizardDescription | None = None
    """The open wizard's `model`, `text`, `fields`, `buttons`, `primary` button and `token`"""


type ButtonResult = MethodResult | NeedsInputResult


@dataclass(frozen=True)
class WizardFlow:
    """The wizard handling of one call on `model`."""

    ctx: WriteContext
    model: Model
    repository: PendingWizardRepository
    input: WizardInput
    result_fields: list[str]  # The fields to read from the target records after the call.
    is_dry_run: bool
    method_names: tuple[str, ...] = ()  # The name and labels of the opening button, case-folded.

    async def plan_new_wizard(self, wizard: Wizard, snapshot: RelationSnapshot | None) -> Plan[ButtonResult]:
        """Plan the submission of `wizard`, or a `needs_input` result if `input.button` is empty."""
        form = await WizardForm.open(self.ctx, wizard)
        if not self.input.button:
            return Plan(self.ctx, None, lambda: self._request_input(NeedsInputResult(), form, snapshot))
        submission = await form.plan_submission(self.input.values, self.input.button, is_dry_run=self.is_dry_run)

        async def submit_wizard() -> ButtonResult:
            try:
                response = await submission.execute()
            except NeedsApprovalError as error:
                # The approved run resumes at this wizard, so that the opening button is not pressed again.
                wizard.volatile_values = await form.fetch_volatile_values(submission.change)
                pending = await self._build_pending_wizard(wizard, snapshot, self.input.values)
                self.ctx.work.job.set_checkpoint(pending.model_dump())
                raise error.with_message(f"{error} {get_model_rules(wizard.model).wizard_hint}".strip()) from None
            return await self._build_result(form, response, snapshot)

        return submission.with_execution(submit_wizard)

    async def plan_pending_wizard(self, pending: PendingWizard) -> Plan[ButtonResult]:
        """Plan the continuation of `pending`. Raise `RejectedError` if the `state` of a target record has changed."""
        await self.ctx.work.lock_records((pending.model, record_id) for record_id in pending.ids)
        if pending.states and pending.states != (states := await self._fetch_states(pending.ids)):
            raise RejectedError(
                f"The records' state has changed since this wizard opened, to {states}. Press the button again."
            )
        snapshot = await RelationSnapshot.capture(self.ctx, self.model, pending.ids) if pending.ids else None
        merged_input = self.input._replace(values=pending.values | self.input.values)
        flow = replace(self, input=merged_input, method_names=tuple(pending.methods))
        return await flow.plan_new_wizard(pending.wizard, snapshot)

    async def plan_wizard_from_token(self, method: str, ids: list[int]) -> Plan[ButtonResult]:
        """Plan the continuation of the wizard that `input.token` identifies.

        Executing the plan consumes the token, so that two calls can't submit the same wizard and duplicate a payment.
        """
        token, checkpoint = self.input.token, self.ctx.work.job.resume_checkpoint
        await self.ctx.work.locks.acquire([Scope.build_wizard_lock_name(token)])
        pending = (
            PendingWizard.model_validate(checkpoint) if checkpoint else await self._load_wizard_by_token(method, ids)
        )
        plan = await self.plan_pending_wizard(pending)

        async def consume_token() -> ButtonResult:
            stored = await self.repository.pop_wizard(token)
            if checkpoint:
                return await plan.execute()
            if stored is None:
                raise NotFoundError(INVALID_TOKEN_MESSAGE)
            try:
                return await plan.execute()
            except ServiceError:
                if not self.ctx.work.journal.entries:
                    await self.repository.store_wizard(token, pending)
                raise

        return replace(plan, execute=consume_token)

    async def _load_wizard_by_token(self, method: str, ids: list[int]) -> PendingWizard:
        pending = await self.repository.get_wizard(self.input.token)
        if pending is None:
            raise NotFoundError(INVALID_TOKEN_MESSAGE)
        if pending.database not in ("", await self.ctx.odoo.instance.get_database_identity()):
            raise NotFoundError("This wizard token is for another database. Press the button again.")
        is_same_method = not pending.methods or method.strip().casefold() in pending.methods
        if pending.model != self.model.name or not is_same_method or (ids and set(ids) != set(pending.ids)):
            opener = " ".join([*pending.methods[:1], "on", pending.model, str(pending.ids)])
            raise InvalidInputError(f"This wizard token is for {opener}. Give it with that call, or leave it out.")
        return pending

    async def _build_result(
        self, form: WizardForm, response: WizardResponse, snapshot: RelationSnapshot | None
    ) -> ButtonResult:
        returned, opens_wizard = response.returned, is_wizard_action(response.returned)
        if not self.input.token and (prompt := form.get_prompt_text()):
            self.ctx.notes.add(f"The wizard that was answered had asked: {prompt}")
        if opens_wizard and not await form.has_finished(returned):
            # `self.input` applies only to the first wizard, so the next wizard requests new input.
            request = NeedsInputResult(answered=form.wizard.model)
            with suppress_read_errors(request):
                next_wizard = Wizard.from_action(returned, response.context, form.wizard.opener)
                await self._request_input(request, await WizardForm.open(self.ctx, next_wizard), snapshot)
            return request
        opened_ids = get_action_record_ids(returned)
        result = await build_method_result(
            self.ctx, self.model, None if opens_wizard else returned, snapshot, opened_ids, self.result_fields
        )
        result.answered = "" if self.input.token else form.wizard.model
        return result

    async def _request_input(
        self, result: NeedsInputResult, form: WizardForm, snapshot: RelationSnapshot | None
    ) -> NeedsInputResult:
        """Store the wizard of `form` under a new token, and return `result` with the wizard's description."""
        description = await describe_wizard(form, secrets.token_urlsafe(12))
        values = {} if result.answered else self.input.values
        await self.repository.store_wizard(
            description.token, await self._build_pending_wizard(form.wizard, snapshot, values)
        )
        result.wizard = description
        if values:
            result.add_note("Your `values` are kept, and will take the place of the defaults shown.")
        result.add_note(get_model_rules(form.wizard.model).wizard_hint)
        result.add_note("Not done yet. Call again with `wizard`: its `token`, a `button`, and any `values` to change.")
        return result

    async def _build_pending_wizard(
        self, wizard: Wizard, snapshot: RelationSnapshot | None, values: Json
    ) -> PendingWizard:
        ids = snapshot.ids if snapshot else []
        return PendingWizard(
            wizard=wizard,
            model=self.model.name,
            ids=ids,
            methods=list(self.method_names),
            states=await self._fetch_states(ids),
            values=values,
            database=await self.ctx.odoo.instance.get_database_identity(),
        )

    async def _fetch_states(self, ids: list[int]) -> list[Any]:
        rows = await find_rows(self.ctx, self.model, ids, ["state"]) if "state" in self.model.fields else {}
        return [row["state"] for row in rows.values()]
