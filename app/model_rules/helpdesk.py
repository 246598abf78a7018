"""Rules for the Helpdesk app."""

from app.model_rules.definitions import AppRules, ModelRules

RULES = AppRules(models={"helpdesk.ticket": ModelRules(label="Tickets")})
