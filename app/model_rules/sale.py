"""Rules for the Sales app."""

from app.model_rules.definitions import (
    AppRules,
    ConfirmationRule,
    MailRule,
    ModelRules,
    StaleWizardRule,
    UnusedReferenceRule,
    WizardButton,
)

# These apps link their records only to confirmed orders, and to the lines of those orders.
QUOTATION_REFERENCE_RULE = UnusedReferenceRule(
    (
        *("project.*:sale_line_id", "project.*:sale_order_id", "helpdesk.*:sale_*", "planning.*:sale_*"),
        *("account.analytic.line:*", "hr.expense:*", "mrp.production:*", "procurement.group:*"),
    ),
    (["state", "in", ["draft", "sent"]],),
)

RULES = AppRules(
    models={
        "sale.order": ModelRules(
            label="Quotations and sales orders",
            confirmation_rule=ConfirmationRule(evidence_fields=("picking_ids",), subtypes=("sale.mt_order_confirmed",)),
            wizard_openers=(
                WizardButton("action_quotation_send"),
                WizardButton("action_open_discount_wizard", ("sale.order.discount",)),
                WizardButton("action_cancel", ("sale.order.cancel",), only_opens_wizard=False),
            ),
            creates_only_documents=True,
            unused_reference_rules=(
                QUOTATION_REFERENCE_RULE,
                # A customer pays by a link, for which Odoo sets the token.
                UnusedReferenceRule(("payment.transaction:*",), (["access_token", "=", False],)),
                # A project can select only the orders of its own customer.
                UnusedReferenceRule(
                    ("project.project:reinvoiced_sale_order_id",), (["partner_id.project_ids", "=", False],)
                ),
            ),
        ),
        "sale.order.line": ModelRules(unused_reference_rules=(QUOTATION_REFERENCE_RULE,)),
        "sale.order.cancel": ModelRules(
            mail_rule=MailRule(methods=("action_send_mail_and_cancel",), contact_fields=("recipient_ids",))
        ),
        "sale.advance.payment.inv": ModelRules(
            stale_wizard_rule=StaleWizardRule("sale_order_ids", [["state", "in", ["draft", "sent", "cancel"]]])
        ),
    },
    undeclared_copies={("sale.order:amount_total", "sale.order:amount_untaxed"): ("sale.order:tax_totals",)},
    non_cascading_relations=("res.partner:sale.order", "sale.order:stock.picking"),
)
