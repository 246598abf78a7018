"""Rules for the Purchase app."""

from app.model_rules.definitions import AppRules, ConfirmationRule, ModelRules, WizardButton

RULES = AppRules(
    models={
        "purchase.order": ModelRules(
            label="Purchase orders",
            e_invoice_methods=("action_create_invoice",),
            confirmation_rule=ConfirmationRule(
                evidence_fields=("date_approve",), subtypes=("purchase.mt_rfq_approved", "purchase.mt_rfq_confirmed")
            ),
            wizard_openers=(WizardButton("action_rfq_send"),),
            creates_only_documents=True,
            cancel_before_delete_method="button_cancel",
        ),
    },
    undeclared_copies={
        ("purchase.order:amount_total", "purchase.order:amount_untaxed"): ("purchase.order:tax_totals",),
    },
)
