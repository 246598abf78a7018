"""The rules of docs/security.md and docs/changes.md that `Policy` evaluates without Odoo."""

import pytest

from app.changes.authorization import find_approval_reasons
from app.changes.change import Change, RecordChange
from app.changes.guards.bank_accounts import E_INVOICE_APPROVAL_REASON, PAYMENT_REDIRECTION
from app.context.journal import ChangeJournal
from app.errors import ForbiddenError
from app.policy import Policy
from app.rows.redaction import UnredactedValue, redact_output

MENU_ENTRY = ("sale.order", "7", "sale.model_sale_order_action_quotation_sent")


@pytest.mark.parametrize("model", ["mail.tracking.value", "mail.message.subtype"])
def test_document_history_is_read_only(model):
    allowed_actions = [
        action for action in ("read", "create", "write", "unlink") if Policy().is_action_allowed(model, action)
    ]

    assert allowed_actions == ["read"]


def test_secret_field_is_removed_from_a_method_result():
    result = UnredactedValue("sale.order", [{"name": "S1", "context": {"default_access_token": "s3cret"}}])

    assert redact_output(Policy(), result) == [{"name": "S1", "context": {}}]


def test_max_records_raises_the_limit_of_an_approved_call():
    Policy(max_records=20_000).check_record_count(20_000)
    with pytest.raises(ForbiddenError):
        Policy(max_records=20_000).check_record_count(20_001)


def test_only_an_exact_rule_opens_a_generic_method():
    with pytest.raises(ForbiddenError):
        Policy(open=["*", "res.partner", "*:mapped"]).check_arbitrary_method("res.partner", "mapped")
    Policy(open=["res.partner:mapped"]).check_arbitrary_method("res.partner", "mapped")


@pytest.mark.parametrize("target", ["sale.order:report", "mail.tracking.value:read"])
def test_hidden_field_closes_reports_and_tracked_values_unless_they_are_open(target):
    hidden_fields = ["res.partner:email"]

    assert not Policy(hidden_fields=hidden_fields).is_action_allowed(*target.split(":"))
    assert Policy(hidden_fields=hidden_fields, open=[target]).is_action_allowed(*target.split(":"))


@pytest.mark.parametrize("key", ["deny", "ask"])
def test_button_rule_closes_menu_entries_unless_they_are_open(key):
    rules = {key: ["sale.order:action_confirm"]}

    with pytest.raises(ForbiddenError):
        Policy(**rules).check_server_action(*MENU_ENTRY)
    Policy(**rules, open=["sale.order:7"]).check_server_action(*MENU_ENTRY)


def test_menu_entry_in_ask_is_closed_only_by_a_denied_button():
    Policy(ask=["sale.order:action_confirm", "sale.order:7"]).check_server_action(*MENU_ENTRY)
    with pytest.raises(ForbiddenError):
        Policy(deny=["sale.order:action_confirm"], ask=["sale.order:7"]).check_server_action(*MENU_ENTRY)


@pytest.mark.parametrize(
    ("record_change", "key", "rule"),
    [
        (PAYMENT_REDIRECTION, "open", "res.partner.bank:write"),
        (
            RecordChange("res.partner.bank", "create", approval_reason=E_INVOICE_APPROVAL_REASON),
            "open",
            "res.partner.bank:create",
        ),
        (RecordChange("res.bank", "write", [1], after={"bic": "A"}), "open_fields", "res.bank:bic"),
        (
            RecordChange("hr.employee", "write", [1], after={"salary_distribution": {}}),
            "open_fields",
            "hr.employee:salary_distribution",
        ),
    ],
)
def test_documented_rule_lifts_the_approval(record_change, key, rule):
    change = Change(record_change.model, [record_change], {})

    assert find_approval_reasons(Policy(), [change], ChangeJournal())
    assert not find_approval_reasons(Policy(**{key: [rule]}), [change], ChangeJournal())


def test_rule_for_the_company_contact_also_opens_the_company():
    assert Policy(open=["res.company:write"]).is_action_allowed("res.company", "write")
