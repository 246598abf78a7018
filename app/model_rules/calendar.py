"""Rules for the Calendar app."""

from app.model_rules.definitions import AppRules, MailRule, ModelRules, UnusedReferenceRule

RULES = AppRules(
    models={
        "calendar.event": ModelRules(
            label="Meetings",
            context_default_fields=("opportunity_id", "applicant_id"),
            mail_rule=MailRule(methods=("action_sendmail",), contact_fields=("partner_ids",)),
            recipients_field="partner_ids",
            start_field="start",
            unused_reference_rules=(
                UnusedReferenceRule(("hr.leave:meeting_id",)),  # A leave creates its own meeting.
                UnusedReferenceRule(("res.partner:meeting_ids",)),  # Each such contact has a `calendar.attendee`.
                UnusedReferenceRule(("calendar.recurrence:base_event_id",), (["recurrence_id", "=", False],)),
            ),
        ),
    },
    irreversible_writes={
        "It changed a series of meetings.": ("calendar.event:*:recurrency", "calendar.event:*:recurrence_update"),
    },
)
