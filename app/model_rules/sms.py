"""Rules for the SMS app."""

from app.model_rules.definitions import AppRules, ModelRules

RULES = AppRules(models={"sms.template": ModelRules(template_body_field="body")})
