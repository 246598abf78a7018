"""Rules for the HR apps: employees, expenses, time off, attendances and recruitment."""

from app.model_rules.definitions import (
    AppRules,
    ArchiveCascade,
    ConfirmationRule,
    DeletionRule,
    FieldRules,
    MailRule,
    MethodGuard,
    ModelRules,
    WizardButton,
)

DRAFT_CONDITIONS = (["state", "=", "draft"],)
# Up to Odoo 18, these are the subtypes of an expense report. Odoo 19 has no reports, and uses them for an expense.
EXPENSE_SUBTYPES = ("hr_expense.mt_expense_approved", "hr_expense.mt_expense_paid")
REFUSAL_WIZARDS = ("hr.expense.refuse.wizard",)

RULES = AppRules(
    models={
        "hr.employee": ModelRules(
            label="Employees",
            # Linking an employee to a user moves the employee's bank account to that user's contact.
            fields={"user_id": FieldRules(moves_bank_account=True)},
        ),
        "hr.departure.wizard": ModelRules(method_guards={"action_register_departure": MethodGuard.DEPARTURE_WIZARD}),
        "hr.expense": ModelRules(
            label="Expenses",
            deletion_rule=DeletionRule(("action_reset",), ("account_move_id",), DRAFT_CONDITIONS),
            confirmation_rule=ConfirmationRule(source_fields=("sheet_id",), subtypes=EXPENSE_SUBTYPES),
            wizard_openers=(WizardButton("action_refuse", REFUSAL_WIZARDS, only_opens_wizard=False),),
        ),
        "hr.expense.sheet": ModelRules(
            deletion_rule=DeletionRule(
                ("action_reset_expense_sheets",), ("account_move_ids",), DRAFT_CONDITIONS, min_version=18
            ),
            confirmation_rule=ConfirmationRule(subtypes=EXPENSE_SUBTYPES),
            wizard_openers=(WizardButton("action_refuse_expense_sheets", REFUSAL_WIZARDS, only_opens_wizard=False),),
        ),
        "hr.expense.refuse.wizard": ModelRules(
            deletion_rule=DeletionRule(
                ("action_refuse",),
                ("sheet_ids.account_move_ids", "expense_ids.account_move_id"),
                DRAFT_CONDITIONS,
                min_version=18,
            ),
        ),
        # On time off and allocations, the state "confirm" means that the request waits for approval.
        "hr.leave": ModelRules(
            label="Time off",
            is_excluded_from_find=True,
            confirmation_rule=ConfirmationRule(
                unconfirmed_states=("confirm",),
                evidence_fields=("first_approver_id", "meeting_id"),
                subtypes=("hr_holidays.mt_leave", "hr_holidays.mt_leave_sick", "hr_holidays.mt_leave_unpaid"),
            ),
        ),
        "hr.leave.allocation": ModelRules(
            confirmation_rule=ConfirmationRule(
                unconfirmed_states=("confirm",), subtypes=("hr_holidays.mt_leave_allocation",)
            ),
        ),
        "applicant.send.mail": ModelRules(
            mail_rule=MailRule(methods=("action_send",), document_fields=("applicant_ids",))
        ),
        "applicant.get.refuse.reason": ModelRules(
            mail_rule=MailRule(
                methods=("action_refuse_reason_apply",),
                document_fields=("applicant_ids",),
                switch_fields=("send_mail",),
            )
        ),
        "hr.attendance": ModelRules(is_deleted_with_parent=True),
        "hr.job": ModelRules(archive_cascade=ArchiveCascade("hr.applicant", "job_id")),
        "hr.applicant": ModelRules(
            fields={
                "email_from": FieldRules(undeclared_depends=("partner_id.email",)),
                "partner_phone": FieldRules(undeclared_depends=("partner_id.phone",)),
            },
        ),
    },
    non_cascading_relations=("hr.*:hr.employee", "hr.leave.accrual.plan:hr.leave.allocation"),
)
