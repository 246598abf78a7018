"""Rules for the apps that email many recipients: Email Marketing, Surveys and eLearning."""

from app.model_rules.definitions import AppRules, MailRule, ModelRules

RULES = AppRules(
    models={
        "mailing.mailing": ModelRules(
            mail_rule=MailRule(
                methods=("action_launch", "action_put_in_queue", "action_schedule", "action_send_mail"),
                domain_fields=("mailing_model_real", "mailing_domain"),
            )
        ),
        "mailing.mailing.test": ModelRules(mail_rule=MailRule(methods=("send_mail_test",), address_field="email_to")),
        "survey.invite": ModelRules(
            mail_rule=MailRule(methods=("action_invite",), contact_fields=("partner_ids",), address_field="emails")
        ),
        "slide.channel.invite": ModelRules(
            mail_rule=MailRule(methods=("action_invite",), contact_fields=("partner_ids",))
        ),
    },
)
