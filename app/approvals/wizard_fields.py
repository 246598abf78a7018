"""Selects the fields of a wizard that the approval page displays."""

from typing import NamedTuple

from app.context.call_context import CallContext
from app.model_rules import get_model_rules
from app.rows.snapshots import load_snapshot_fields
from app.schema.fields import Field, load_all_fields


class WizardFields(NamedTuple):
    """The stored fields of a wizard."""

    value_fields: list[Field]
    # The page displays a composer's values instead of its id, which differs each time the wizard opens.
    composer_fields: list[Field]


async def load_wizard_fields(ctx: CallContext, model: str, visible_names: list[str], inverse: str) -> WizardFields:
    """Return the fields of the wizard `model` to display, with `visible_names` first and without `inverse`."""
    all_fields = await load_all_fields(ctx, model)
    names = dict.fromkeys([*visible_names, *await load_snapshot_fields(ctx, model)])
    wizard_fields = WizardFields([], [])
    for name in names:
        if (field := all_fields.get(name)) and field.stored and name not in ("id", "state", inverse):
            (wizard_fields.composer_fields if is_composer_relation(field) else wizard_fields.value_fields).append(field)
    return wizard_fields


def is_composer_relation(field: Field) -> bool:
    """Return whether `field` links a wizard to the composer that stores its email."""
    rule = get_model_rules(field.relation).mail_rule
    return field.type == "many2one" and bool(rule and rule.is_composer)
