"""Rules for Odoo's `mail` module: messages, activities and mail templates."""

from app.model_rules.definitions import AppRules, AttachedRecordRule, MailRule, ModelRules

MESSAGE_MODEL = "mail.message"
NOTIFICATION_MODEL = "mail.notification"
QUEUE_MODEL = "mail.mail"
CONTACT_MODEL = "res.partner"
MAIL_MODEL_PREFIX = "mail."
SERVER_ACTION_MODEL = "ir.actions.server"
AUTOMATION_USAGE = "base_automation"  # The automation module adds this value to the `usage` of server actions.
# A mass mail, and an email that a template sends directly, are messages of these types.
EMAIL_MESSAGE_TYPES = ("email", "email_outgoing")

# The web client renders these widgets as buttons.
BUTTON_WIDGETS = {"mail_composer_send_dropdown": {"name": "action_send_mail", "string": "Send", "class": "btn-primary"}}
# By method name, the model of the record that the method creates, with its keyword arguments as field values.
KEYWORD_ARGUMENT_MODELS = {"message_post": "mail.message", "activity_schedule": "mail.activity"}

# Odoo logs the changes of a document's tracked fields as messages of these types.
HISTORY_MESSAGE_TYPES = ("notification", "tracking")
# These fields link a message to its document, or identify the change that the message logs.
HISTORY_MESSAGE_FIELDS = ("model", "res_id", "message_type", "subtype_id", "body", "tracking_value_ids")
NOTE_SUBTYPE = "mail.mt_note"
# If one of these fields of a composer is true, the message is a note, which is not sent to external followers.
NOTE_FLAG_FIELDS = ("is_log", "subtype_is_log")
# Emails about records of these models go to employees.
INTERNAL_MODELS = ("res.users", "hr.employee*", "hr.leave*", "hr.expense*", "hr.payslip*", "hr.attendance")

# The wizard that adds followers is `mail.followers.edit` from Odoo 19 on.
INVITE_FOLLOWERS_RULES = ModelRules(
    mail_rule=MailRule(
        methods=("add_followers", "edit_followers"),
        contact_fields=("partner_ids",),
        switch_fields=("send_mail", "notify"),
    )
)

RULES = AppRules(
    models={
        "mail.activity": ModelRules(
            label="Activities",
            is_excluded_from_find=True,
            is_filtered_after_limit=True,
            attached_record_rule=AttachedRecordRule("res_model", ["automated", "=", False]),
        ),
        "mail.message": ModelRules(
            is_filtered_after_limit=True,
            attached_record_rule=AttachedRecordRule("model", ["message_type", "in", ["comment", "email"]]),
        ),
        "mail.scheduled.message": ModelRules(is_filtered_after_limit=True, recipients_field="partner_ids"),
        "mail.compose.message": ModelRules(
            mail_rule=MailRule(
                methods=("action_send_mail", "send_mail", "action_schedule_message"),
                contact_fields=("partner_ids",),
                is_composer=True,
            )
        ),
        "mail.wizard.invite": INVITE_FOLLOWERS_RULES,
        "mail.followers.edit": INVITE_FOLLOWERS_RULES,
        "mail.template": ModelRules(template_body_field="body_html"),
    },
)
