"""Per-model rules that can't be derived from Odoo's metadata.

There is one module for each Odoo app, and `conventions` has the constants for all models. This package contains only
data, so every layer can import it. Differences between Odoo versions are handled in `app.odoo`.
"""

from app.model_rules.definitions import ConfirmationRule, FieldRules, MailRule, MethodGuard, ModelRules, WriteGuard
from app.model_rules.registry import (
    ATTACHED_RECORD_RULES,
    CONTEXT_KEY_MODELS,
    IRREVERSIBLE_WRITES,
    MAIN_MODELS,
    NON_CASCADING_RELATIONS,
    UNDECLARED_COPIES,
    get_field_rules,
    get_model_rules,
    get_wizard_openers,
)

__all__ = [
    "ATTACHED_RECORD_RULES",
    "CONTEXT_KEY_MODELS",
    "IRREVERSIBLE_WRITES",
    "MAIN_MODELS",
    "NON_CASCADING_RELATIONS",
    "UNDECLARED_COPIES",
    "ConfirmationRule",
    "FieldRules",
    "MailRule",
    "MethodGuard",
    "ModelRules",
    "WriteGuard",
    "get_field_rules",
    "get_model_rules",
    "get_wizard_openers",
]
