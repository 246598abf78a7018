"""The registry of the rules of all apps, with lookup by model name and field name."""

from app.model_rules import (
    account,
    base,
    calendar,
    crm,
    helpdesk,
    hr,
    mail,
    marketing,
    mrp,
    point_of_sale,
    product,
    project,
    purchase,
    sale,
    sms,
    stock,
    uom,
)
from app.model_rules.definitions import FieldRules, ModelRules

# The order of this tuple determines the order in which `MAIN_MODELS` are listed and searched.
APP_RULES = (
    base.RULES,
    crm.RULES,
    sale.RULES,
    purchase.RULES,
    account.RULES,
    product.RULES,
    uom.RULES,
    stock.RULES,
    mrp.RULES,
    point_of_sale.RULES,
    project.RULES,
    helpdesk.RULES,
    hr.RULES,
    calendar.RULES,
    mail.RULES,
    marketing.RULES,
    sms.RULES,
)

MODEL_RULES = {name: rules for app in APP_RULES for name, rules in app.models.items()}
MAIN_MODELS = {name: rules.label for name, rules in MODEL_RULES.items() if rules.label}
ATTACHED_RECORD_RULES = {
    name: rules.attached_record_rule for name, rules in MODEL_RULES.items() if rules.attached_record_rule
}

# Each of these constants merges the `AppRules` attribute of the same name across all apps.
UNDECLARED_COPIES = {sources: copies for app in APP_RULES for sources, copies in app.undeclared_copies.items()}
NON_CASCADING_RELATIONS = tuple(glob for app in APP_RULES for glob in app.non_cascading_relations)
IRREVERSIBLE_WRITES = {reason: globs for app in APP_RULES for reason, globs in app.irreversible_writes.items()}
CONTEXT_KEY_MODELS = {key: model for app in APP_RULES for key, model in app.context_key_models.items()}

_DEFAULT_MODEL_RULES = ModelRules()
_DEFAULT_FIELD_RULES = FieldRules()


def get_model_rules(model_name: str) -> ModelRules:
    """Return the rules of `model_name`, or the defaults if no app declares any."""
    return MODEL_RULES.get(model_name, _DEFAULT_MODEL_RULES)


def get_field_rules(model_name: str, field_name: str) -> FieldRules:
    """Return the rules of `field_name` on `model_name`, or the defaults if no app declares any."""
    return get_model_rules(model_name).fields.get(field_name, _DEFAULT_FIELD_RULES)


def get_wizard_openers(wizard_model: str) -> list[str]:
    """Return the "model:method" of each method that opens `wizard_model`."""
    return [
        f"{name}:{button.method}"
        for name, rules in MODEL_RULES.items()
        for button in rules.wizard_openers
        if wizard_model in button.wizards
    ]
