"""Odoo conventions that apply to all models: context keys, field names and name patterns."""

import re
from datetime import timedelta

# The maximum clock skew between Odoo and this service, for checks of whether a record's timestamp marks it as new.
MAX_CLOCK_SKEW = timedelta(minutes=5)
SUPERUSER_ID = 1  # Odoo switches to this user for some work, such as the delivery and the email of a confirmed order.

# Context keys that Odoo's UI sends

# Without this key, sending a document first opens a dialog in which an administrator chooses the company's layout.
METHOD_CONTEXT = {"discard_logo_check": True}
# On Odoo 19, computing an invoice line's section writes to the invoice, which sets `is_manually_modified`.
READ_CONTEXT = {"skip_is_manually_modified": True}
# Without these keys, Odoo parses a message's attachment as an e-invoice, and overwrites the invoice's fields.
MESSAGE_CONTEXT = {"no_new_invoice": True, "disable_attachment_import": True}
# Without this key, Odoo resizes large images.
ATTACHMENT_CONTEXT = {"image_no_postprocess": True}
# With this key, as in Odoo's own import, creating a record adds no followers and sends no notifications.
IMPORT_CONTEXT = {"tracking_disable": True}
# Keys with this prefix suppress a wizard's redirect action. They are removed from the wizard's context, because that
# action may be the only reference to the created records.
NO_REDIRECT_PREFIX = "dont_redirect"

# Fields with the same meaning on every model

# Odoo silently ignores these fields in a write.
SYSTEM_FIELDS = ("id", "display_name", "create_uid", "create_date", "write_uid", "write_date", "__last_update")
# A model with either field supports archiving.
ARCHIVE_FIELDS = ("active", "x_active")
# Prefixes of the message and activity fields that most models inherit. These fields contain no business data.
CHATTER_PREFIXES = ("activity_", "message_", "my_activity_")
# `display_name` is rarely stored, and is computed from these name fields.
NAME_FIELDS = ("complete_name", "name", "x_name")
CODE_FIELDS = ("code", "default_code", "ref", "login", "barcode", "iso_code")
# A text search across the main models matches these fields.
TEXT_SEARCH_FIELDS = ("name", "ref", "default_code", "barcode", "email", "vat", "client_order_ref", "partner_ref")
# A model is a document if it has a chatter and one of these fields.
PROGRESS_FIELDS = ("state", "stage_id")
# Writing this field may send the new stage's mail template to the customer.
STAGE_FIELD = "stage_id"
# A stage stores its mail template in one of these fields.
STAGE_TEMPLATE_FIELDS = ("mail_template_id", "template_id")
# Odoo sends a document's email to this contact or, if it is empty, to the address in one of `EMAIL_FIELDS`.
CUSTOMER_FIELD = "partner_id"
EMAIL_FIELDS = ("email_from", "email")
# The fields that store a document's status, in addition to the status bar fields of the form view.
STATUS_FIELDS = ("state", "payment_state", "invoice_status")
# If a button's visibility condition depends on one of these fields, the button's method has it as a precondition.
LIFECYCLE_FIELDS = (*STATUS_FIELDS, "active", "won_status")
AMOUNT_FIELDS = ("amount_total", "amount_residual", "amount")
# A dry run reports these fields, even if the form doesn't contain them.
TOTAL_FIELDS = ("tax_totals", "amount_untaxed", "amount_tax", "amount_total", "price_subtotal")
LINE_PRICE_FIELDS = ("price_unit", "discount", "tax_ids", "tax_id", "taxes_id", "price_subtotal")
# These fields distinguish records that have the same name.
IDENTIFYING_FIELDS = ("partner_id", "email", "email_from", "state", "amount_total")
# An attachment, message or activity refers to its owner record by one of these fields and `res_id`.
OWNER_MODEL_FIELDS = ("res_model", "model")
# A wizard names its target model in one of these fields.
TARGET_MODEL_FIELDS = ("res_model", "active_model", "parent_res_model")
# Odoo recomputes this field from the record's parent, and uses the field's old value to find the child records.
PARENT_PATH_FIELD = "parent_path"
# Fields that were renamed between Odoo versions, and differ too much for a fuzzy match.
FIELD_SYNONYMS = (
    {"mobile", "phone"},
    {"type", "move_type", "detailed_type"},
    {"quantity_done", "qty_done", "quantity"},
    {"move_lines", "move_ids", "move_ids_without_package"},
    {"planned_revenue", "expected_revenue"},
    {"date_invoice", "invoice_date"},
    {"customer", "customer_rank"},
    {"supplier", "supplier_rank"},
    {"name", "display_name"},
)

# Name patterns

# Matches the names of float fields that store money. Many prices are floats with no currency field.
MONEY_FIELD_PATTERN = re.compile("price|amount|revenue|cost|balance|margin|debit|credit")
# Exceptions to `MONEY_FIELD_PATTERN`: durations, quantities and ratios.
NON_MONEY_FIELD_PATTERN = re.compile("unit_amount|hour|qty|quantity|percent|_rate|_ratio|discount|_days")
# Odoo never stores a URL in a char field whose name matches this pattern. Most searches are on such fields.
URL_FREE_FIELD_PATTERN = re.compile("name|code|ref|login|email|phone|mobile|vat|street|city|zip|origin|model")
# Fields with these prefixes list possible duplicates of a record, and are slow to compute.
DUPLICATE_FIELD_PREFIXES = ("duplicated_", "duplicate_")
# A button whose name matches this pattern only opens another view.
NAVIGATION_BUTTON_PATTERN = re.compile(r"(^|_)(view|open|see|show)(_|$)")
# Records of these models, such as recipients and tags, are a wizard's parameters, never its target records.
REFERENCE_MODELS = ("res.*", "ir.*", "mail.*", "*tag*", "*category", "account.tax", "account.journal", "product.*")
# These models are logs or SQL views, so a reference from them doesn't block undoing a record's creation.
PASSIVE_MODELS = (
    *("mail.*", "bus.*", "ir.*"),
    *("*.report", "*.report.*", "report.*", "*.analysis", "*.public", "purchase.bill.*"),
)
# The exceptions to `PASSIVE_MODELS`. They can refer to almost any model, so only their visible rows are checked.
ACTIVE_SYSTEM_MODELS = (
    *("mail.followers", "mail.message", "mail.scheduled.message", "mail.template", "mail.activity.type"),
    *("mail.activity.plan", "mail.activity.plan.template", "ir.actions.server", "ir.server.object.lines"),
)
FOLLOWER_MODEL = "mail.followers"
FOLLOWERS_FIELD = "message_follower_ids"
# Transient models of Odoo's apps. Before Odoo 17, only an administrator can list the transient models.
WIZARD_MODELS = (
    *("*wizard*", "*.settings", "crm.lead2opportunity.*", "crm.merge.*", "crm.lead.lost", "crm.quotation.partner"),
    "res.config.installer",  # On Odoo 15, its `fields_get` fails for a non-administrator.
    *("sale.advance.payment.inv", "sale.order.cancel", "sale.order.discount", "sale.mass.*"),
    *("sms.template.preview", "website.page.properties*"),
)

CANCELLED_STATES = ("cancel", "canceled", "cancelled")
# A document with any other `state` value is posted or confirmed.
UNCONFIRMED_STATES = (
    *("draft", "new", "sent", "to approve", "to_approve", "submit", "submitted", "reported", "verify"),
    *(*CANCELLED_STATES, "refuse", "refused", "rejected"),
)

# A wizard that reopens with one of these `state` values has completed, and only displays its result.
FINISHED_WIZARD_STATES = ("finished", "done")
