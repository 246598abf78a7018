"""What the default policy denies, and which `open` and `open_fields` rules lift it."""

import pytest

from app.errors import ForbiddenError
from app.policy import Policy

SENSITIVE_ACTIONS = [
    "ir.config_parameter:read",
    "ir.mail_server:export",
    "payment.provider:read",
    "l10n_mx_edi.certificate:read",
    "res.config.settings:create",
    "documents.sharing:create",
    "documents.access:create",
    "ir.actions.server:run",
    "ir.cron:write",
    "ir.model.fields:create",
    "ir.ui.view:write",
    "ir.module.module:button_immediate_install",
    "base.automation:create",
    "mail.template:write",
    "res.users:write",
    "res.groups:write",
]
SENSITIVE_METHODS = [
    "res.users:action_reset_password",
    "sale.order:get_portal_url",
    "res.partner:signup_prepare",
    "res.company:install_l10n_modules",
    "documents.document:action_update_access_rights",
]
SECRET_FIELDS = [
    "sale.order:access_token",
    "res.users:password",
    "account.journal:l10n_sa_production_csid_json",
    "res.company:l10n_tw_edi_ecpay_hashkey",
    "res.company:l10n_tw_edi_ecpay_hashIV",
    "documents.document:access_url",
    "documents.document:access_via_link",
    "sign.request:share_link",
    "sign.request.item:sign_link",
    "website:custom_code_head",
    "base.automation:url",
    "x_connector:merchant_pwd",
    "x_connector:ssh_private_key_file",
]
CODE_FIELDS = [
    "account.tax:python_compute",
    "hr.salary.rule:condition_range",
    "website.page:arch",
    "website:cdn_url",
    "x_report:sql_query",
    "x_page:tracking_script",
]
BUSINESS_FIELDS = [
    "sale.order:access_url",
    "product.template:description",
    "stock.picking:carrier_tracking_url",
    "account.move:inalterable_hash",
    "hr.employee:private_email",
    "hr.employee:certificate",
    "res.partner:website",
    "sale.order:signed_by",
    "crm.team:call_script",
    "clinic.visit:token_number",
    "account.payment.method:charge_bearer",
]


def build_wildcard_rules(target):
    """Return rules that match `target` with a wildcard in its model."""
    model, name = target.split(":")
    return ["*:*", f"*:{name}", f"{model[:2]}*:{name}", f"{model}*:*"]


@pytest.mark.parametrize("target", SENSITIVE_ACTIONS + SENSITIVE_METHODS)
def test_only_an_exact_open_rule_allows_secrets_or_code(target):
    assert not Policy(open=build_wildcard_rules(target), ask=["*"]).is_action_allowed(*target.split(":"))
    assert Policy(open=[target]).is_action_allowed(*target.split(":"))


@pytest.mark.parametrize("target", SENSITIVE_ACTIONS + SENSITIVE_METHODS)
def test_model_alone_opens_its_actions_but_no_sensitive_method(target):
    model, action = target.split(":")
    assert Policy(open=[model]).is_action_allowed(model, action) == (target in SENSITIVE_ACTIONS)


@pytest.mark.parametrize(
    "target", ["res.partner.bank:create", "res.company:write", "ir.sequence:write", "ir.ui.view:without_undo"]
)
def test_wildcard_opens_what_exposes_neither_secrets_nor_code(target):
    assert Policy(open=["*"]).has_open_rule(*target.split(":"))


def test_wildcard_does_not_open_a_menu_entry_that_resets_a_password():
    with pytest.raises(ForbiddenError):
        Policy(open=["*"]).check_server_action("res.partner", "7", "action_send_password_reset")
    Policy(open=["res.partner:7"]).check_server_action("res.partner", "7", "action_send_password_reset")


@pytest.mark.parametrize("target", SECRET_FIELDS + CODE_FIELDS)
def test_only_an_exact_rule_opens_a_secret_or_code_field(target):
    model, field = target.split(":")

    def is_usable(rules):
        policy = Policy(open_fields=rules)
        return not policy.is_field_secret(model, field) and policy.is_field_write_allowed(model, field)

    assert not is_usable([*build_wildcard_rules(target), f"{model}:*"])
    assert is_usable([target])
    assert Policy().is_field_secret(model, field) == (target in SECRET_FIELDS)


def test_wildcard_does_not_reveal_link_tokens():
    assert Policy(open_fields=["*:*"]).redacts_link_tokens


@pytest.mark.parametrize("target", BUSINESS_FIELDS)
def test_business_field_is_readable_and_writable(target):
    assert not Policy().is_field_secret(*target.split(":"))
    assert Policy().is_field_write_allowed(*target.split(":"))
