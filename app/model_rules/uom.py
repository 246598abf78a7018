"""Rules for units of measure."""

from app.model_rules.definitions import AppRules, ModelRules

# Odoo converts between any two units, so an id outside the form's domain would silently give a wrong quantity.
RULES = AppRules(models={"uom.uom": ModelRules(requires_domain_check=True)})
