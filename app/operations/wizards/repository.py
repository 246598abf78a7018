"""The state of a wizard, which is stored between the call that opens it and the call that completes it."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from app import Json
from app.model_rules.conventions import NO_REDIRECT_PREFIX
from app.schema import expressions
from app.storage import EncryptedStore, Repository, Scope
from app.utils.units import HOUR


class WizardOpener(BaseModel):
    """The button that opened a wizard. The policy checks it again on submission, when the actual change is made."""

    model: str
    button: str
    ids: list[int]  # Empty if the button press was itself authorized as a change to these records.


class Wizard(BaseModel):
    """A wizard that Odoo has opened."""

    model: str
    context: Json
    view_id: int | None = None
    record_id: int | None = None
    opener: WizardOpener | None = None
    volatile_values: Json = {}  # The displayed `has_volatile_default` values, which the approved run saves again.

    @classmethod
    def from_action(cls, action: Json, context: Json, opener: WizardOpener | None) -> Self:
        """Return the wizard of the window `action` that a button returned in the Odoo `context`."""
        view = (action.get("views") or [[action.get("view_id")]])[0][0]
        context = context | expressions.evaluate_context(action.get("context"), context | {"context": context})
        return cls(
            model=action["res_model"],
            context={key: value for key, value in context.items() if not key.startswith(NO_REDIRECT_PREFIX)},
            view_id=(view[0] if isinstance(view, list) else view) or None,
            record_id=action.get("res_id") or None,
            opener=opener,
        )


class PendingWizard(BaseModel):
    """A wizard that awaits input or approval, with the `model` and `ids` of its target records."""

    wizard: Wizard
    model: str
    ids: list[int]
    methods: list[str]  # The name and labels of the opening button, case-folded.
    states: list[Any] = []  # The `state` of each record when the wizard opened.
    values: Json = {}  # The `wizard.values` that the caller has already sent.
    database: str = ""  # The Odoo instance's identity, since services may share a store. Empty in storage format 1.


def _migrate_format_1(stored: Json) -> Json:
    return {"wizard": stored["dialog"], "model": stored["model"], "ids": stored["ids"], "methods": []}


@dataclass(frozen=True)
class PendingWizardRepository:
    """The pending wizards of one caller, by token."""

    encrypted_store: EncryptedStore
    caller_name: str

    async def get_wizard(self, token: str) -> PendingWizard | None:
        """Return the wizard of `token`, or None if the token is used or expired."""
        return await self._repository.get(self._build_storage_name(token))

    async def pop_wizard(self, token: str) -> PendingWizard | None:
        """Return the wizard of `token` and delete it atomically."""
        return await self._repository.pop(self._build_storage_name(token))

    async def store_wizard(self, token: str, pending: PendingWizard) -> None:
        """Store `pending` under `token` for an hour."""
        await self._repository.put(self._build_storage_name(token), pending)

    @property
    def _repository(self) -> Repository[PendingWizard]:
        return Repository(self.encrypted_store, "dialog", PendingWizard, HOUR, migrations=(_migrate_format_1,))

    def _build_storage_name(self, token: str) -> str:
        return Scope.build_wizard_name(self.caller_name, token)
