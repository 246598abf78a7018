"""Rules for the Point of Sale app."""

from app.model_rules.definitions import AppRules, ModelRules

RULES = AppRules(models={"pos.order": ModelRules(label="Point of sale orders")})
