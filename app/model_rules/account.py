"""Rules for the Invoicing and Accounting apps."""

from app.model_rules.definitions import (
    AppRules,
    ConfirmationRule,
    DeletionRule,
    FieldRules,
    MailRule,
    ModelRules,
    StaleWizardRule,
    UnusedReferenceRule,
    WizardButton,
)

# On a model with a bank account field, the first of these fields that exists identifies the expected account holder.
PAYEE_FIELDS = ("partner_id", "work_contact_id", "address_home_id")
# A payment is outgoing if one of these fields has one of its listed values.
OUTGOING_PAYMENT_VALUES = {"move_type": ("in_invoice", "in_receipt", "out_refund"), "payment_type": ("outbound",)}
# If all of these fields are set, printing an invoice creates a public invoice URL. No context key prevents this.
PAYMENT_QR_CODE_FIELDS = ("display_link_qr_code", "amount_residual")
# The keys of this JSON field are ids of analytic accounts.
ANALYTIC_DISTRIBUTION_FIELD = "analytic_distribution"
ANALYTIC_ACCOUNT_MODEL = "account.analytic.account"

PAYMENT_WIZARDS = ("account.payment.register",)
SEND_INVOICE_WIZARDS = (
    "account.invoice.send",
    "account.move.send",
    "account.move.send.wizard",
    "account.move.send.batch.wizard",
)

# The wizard that sends invoices has a different model on Odoo 14 to 16, on 17, and from 18 on.
SEND_INVOICE_RULES = ModelRules(
    mail_rule=MailRule(
        methods=("action_send_and_print", "send_and_print_action"),
        contact_fields=("mail_partner_ids", "partner_ids"),
        document_fields=("move_id", "move_ids", "invoice_ids"),
        switch_fields=("is_email", "checkbox_send_mail", "sending_methods"),
    )
)

# Odoo sets these fields only to an entry that it creates or posts itself, or computes them from the entry's lines.
GENERATED_ENTRY_REFERENCES = (
    *("res.company:account_opening_move_id", "account.payment:move_id", "account.bank.statement.line:move_id"),
    *("account.move:auto_post_origin_id", "account.move:tax_cash_basis_*", "*.reconcile:exchange_move_id"),
    "purchase.order:invoice_ids",
)

RULES = AppRules(
    models={
        "account.move": ModelRules(
            label="Invoices, bills and journal entries",
            fields={
                # Without `move_type`, Odoo creates a journal entry, and sets every amount to zero.
                "invoice_line_ids": FieldRules(required_type_field="move_type"),
                # The value that `onchange` returns for this field is stale.
                "invoice_date_due": FieldRules(is_computed_on_save=True),
            },
            context_default_fields=("move_type",),
            unused_reference_rules=(UnusedReferenceRule(GENERATED_ENTRY_REFERENCES, (["state", "=", "draft"],)),),
            e_invoice_methods=("message_post",),
            deletion_rule=DeletionRule(("action_delete_duplicates",), ("duplicated_ref_ids",)),
            confirmation_rule=ConfirmationRule(evidence_fields=("posted_before",), has_complete_evidence=True),
            wizard_openers=(
                WizardButton("action_register_payment", PAYMENT_WIZARDS),
                WizardButton("action_force_register_payment", PAYMENT_WIZARDS),
                WizardButton("action_reverse", ("account.move.reversal",)),
                WizardButton("action_invoice_sent", SEND_INVOICE_WIZARDS),
                WizardButton("action_send_and_print", SEND_INVOICE_WIZARDS),
            ),
            list_view_ref="account.view_out_invoice_tree",  # The default list is that of journal entries.
            creates_only_documents=True,
        ),
        "account.move.line": ModelRules(
            label="Journal items",
            # Odoo sets these fields when it posts an entry.
            unused_reference_rules=(
                UnusedReferenceRule(
                    ("*:cogs_origin_id", "mrp.*:account_move_line_id"), (["parent_state", "=", "draft"],)
                ),
            ),
            is_excluded_from_find=True,
            wizard_openers=(WizardButton("action_register_payment", PAYMENT_WIZARDS),),
        ),
        "account.payment": ModelRules(
            label="Payments",
            context_default_fields=("payment_type", "partner_type"),
            deletion_rule=DeletionRule(("action_cancel",), ("move_id",), (["state", "=", "draft"],), min_version=18),
            # From Odoo 18 on, a payment may have no journal entry, and gets its `name` when it is confirmed.
            confirmation_rule=ConfirmationRule(
                evidence_fields=("name",), source_fields=("move_id",), has_complete_evidence=True
            ),
            creates_only_documents=True,
        ),
        "account.payment.register": ModelRules(
            # From Odoo 18 on, the memo of a payment for several invoices is the next number of a sequence.
            fields={"communication": FieldRules(has_volatile_default=True)},
            stale_wizard_rule=StaleWizardRule("line_ids", [["reconciled", "=", True]]),
        ),
        "account.bank.statement": ModelRules(
            confirmation_rule=ConfirmationRule(unconfirmed_states=("open",), has_complete_evidence=True)
        ),
        "account.bank.statement.line": ModelRules(
            # `onchange` returns the new line itself in this inherited field, so saving it would create a second line.
            fields={"statement_line_ids": FieldRules(is_computed_on_save=True)},
            deletion_rule=DeletionRule(("action_undo_reconciliation", "button_undo_reconciliation"), ("payment_ids",)),
            confirmation_rule=ConfirmationRule(
                source_fields=("move_id",), has_complete_evidence=True, is_confirmed_on_create=True
            ),
        ),
        "account.invoice.send": SEND_INVOICE_RULES,
        "account.move.send": SEND_INVOICE_RULES,
        "account.move.send.wizard": SEND_INVOICE_RULES,
        "account.move.send.batch.wizard": SEND_INVOICE_RULES,
        # On save, Odoo rejects the `code_mapping_ids` value that `onchange` returns.
        "account.account": ModelRules(fields={"code_mapping_ids": FieldRules(is_computed_on_save=True)}),
        "account.journal": ModelRules(e_invoice_methods=("create_*_from_attachment",)),
        "account.tax": ModelRules(affects_price=True),
    },
    undeclared_copies={("account.move:amount_total", "account.move:amount_untaxed"): ("account.move:tax_totals",)},
    non_cascading_relations=("account.move:account.move", "res.partner:account.move", "res.partner.bank:account.move"),
)
