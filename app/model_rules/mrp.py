"""Rules for the Manufacturing app."""

from app.model_rules.definitions import AppRules, ConfirmationRule, ModelRules, WizardButton

PRODUCTION_WIZARDS = ("mrp.immediate.production", "mrp.consumption.warning", "mrp.production.backorder")

RULES = AppRules(
    models={
        "mrp.production": ModelRules(
            label="Manufacturing orders",
            confirmation_rule=ConfirmationRule(
                subtypes=("mrp.mrp_mo_in_confirmed", "mrp.mrp_mo_in_progress", "mrp.mrp_mo_in_to_close")
            ),
            creates_only_documents=True,
            wizard_openers=(WizardButton("button_mark_done", PRODUCTION_WIZARDS, only_opens_wizard=False),),
        ),
        "mrp.unbuild": ModelRules(
            wizard_openers=(
                WizardButton("action_validate", ("stock.warn.insufficient.qty.unbuild",), only_opens_wizard=False),
            )
        ),
    },
    non_cascading_relations=("mrp.*:stock.scrap", "mrp.production:mrp.unbuild"),
)
