"""Rules for Odoo's `base` module: contacts, bank accounts, currencies and attachments."""

from app.model_rules.definitions import (
    AppRules,
    AttachedRecordRule,
    FieldRules,
    MethodGuard,
    ModelRules,
    UnusedReferenceRule,
    WriteGuard,
)

# A user who belongs to either of these groups may export records.
EXPORT_GROUPS = ("base.group_allow_export", "base.group_erp_manager")

# A field computed from one of these contact fields, such as a lead's email, also writes its value to the contact.
CONTACT_DETAIL_FIELDS = ("email", "phone", "mobile")
# Odoo copies a contact's tax id to the parent contact, and also `ADDRESS_FIELDS` if the contact's `type` is "contact".
TAX_ID_FIELD = "vat"
ADDRESS_FIELDS = ("street", "street2", "zip", "city", "state_id", "country_id")
# These fields don't affect a company's identity, address, email or phone number.
UNGUARDED_CONTACT_FIELDS = ("website", "comment", "user_id", "color")
# These fields determine the commercial partner, to whose bank accounts a contact's bills are paid.
HIERARCHY_FIELDS = ("parent_id", "is_company", "company_type")

RULES = AppRules(
    models={
        "res.partner": ModelRules(
            # Odoo computes this field from `parent_id`.
            unused_reference_rules=(UnusedReferenceRule(("res.partner:commercial_partner_id",)),),
            label="Contacts",
            fields={
                "email": FieldRules(has_trivial_onchange=True),
                "phone": FieldRules(has_trivial_onchange=True),
                "mobile": FieldRules(has_trivial_onchange=True),
                "zip": FieldRules(has_trivial_onchange=True),
            },
            write_guards=(WriteGuard.COMPANY_CONTACT, WriteGuard.CONTACT_HIERARCHY),
        ),
        "res.partner.bank": ModelRules(is_deleted_with_parent=True),
        "res.currency": ModelRules(affects_price=True),
        "ir.attachment": ModelRules(
            is_filtered_after_limit=True,
            attached_record_rule=AttachedRecordRule("res_model", ["res_field", "=", False]),
            # Odoo offers an attachment only to the record that it is attached to.
            unused_reference_rules=(UnusedReferenceRule(("*",)),),
        ),
        "base.partner.merge.automatic.wizard": ModelRules(
            method_guards={"action_merge": MethodGuard.CONTACT_MERGE_WIZARD}
        ),
    },
    undeclared_copies={
        ("res.partner:phone", "res.partner:mobile"): ("*:phone_mobile_search",),
        ("res.partner:email",): (
            "mail.message:email_from",
            "mail.message:*_email_to",
            "mail.message:*_email_cc",
            "mail.notification:mail_email_address",
            "mail.blacklist:email",
            "hr.applicant:email_from",
        ),
    },
    non_cascading_relations=("res.partner:crm.*", "res.partner:project.*", "res.partner:res.partner"),
)
