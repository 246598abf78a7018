"""The default policy: the models, methods and fields that are denied or require approval.

A role's `open` and `open_fields` rules override these defaults.
Every entry is a glob. The keys of the dictionaries are the rule names that denial messages cite.
"""

SECRET_MODELS = (
    "ir.config_parameter",
    "ir.mail_server",
    "ir.logging",
    "ir.profile",
    "fetchmail.server",
    "iap.account*",
    "payment.provider*",
    "sale.payment.*",
    "google.*",
    "microsoft.*",
    "payment.acquirer*",
    "certificate.*",
    "l10n_*.certificate",
    "*.credentials",
    "payment.token",
    "*.access.token",
    "*.api.token",
    "*oauth*.token",
    "calendar.provider.config",
    "pos_mercury.configuration",
    "siat.config",
    "sms.twilio.account.*",
    "res.config*",
    "res.company.ldap",
    "res.device*",
    "res.session",
    "res.users.apikeys*",
    "res.users.identitycheck",
    "change.password.*",
    "auth.*",
    "auth_totp.*",
    "account_edi_proxy_client.*",
    "bus.bus",
    "mail.mail",  # Queued mail contains password reset links.
    "mail.ice.server",
    "mail.push*",
    "mail.partner.device",
    "mail.notification.web.push",
    "sms.sms",
)

# These wizards create a public link when they are opened, before any button is pressed.
SHARE_LINK_WIZARDS = (
    "*.share",
    "*.share.wizard",
    "*.share.*.wizard",
    "*.sharing",
    "*.sharing.access",
    "payment.link.wizard",
)

# All actions on these models are denied, including reads.
UNREADABLE_MODELS = {"secret stores": SECRET_MODELS, "public links and credential resets": SHARE_LINK_WIZARDS}

READ_ONLY_MODELS = {
    "code and configuration": (
        "ir.*",
        "base",
        "base.*",
        "base_import.*",
        "report.*",
        "reset.view.arch.wizard",
        "web_editor.*",
        "html_editor.*",
        "website.assets",
        "theme.*",
        "mail.template*",
        "mail.alias*",
        "mail.render.mixin",
        "mail.thread*",
        "sms.template*",
        "digest.tip",
        "card.template",
        "onboarding.*",
        "privacy.lookup.*",
        "publisher_warranty.*",
        "account.chart.template",
        "accounting.assert.test",
        "server.action.history.wizard",
        "template.reset.mixin",
        "wizard.ir.model.*",
        "studio.*",
        "sql.export",
        "bi.sql.*",
    ),
    "users, groups and credentials": ("res.users*", "res.groups*", "portal.wizard*"),
    "public links and credential resets": ("documents.access", "documents.shared.*"),
    "document history": ("mail.tracking.value", "mail.message.subtype"),
    "companies": (
        "res.company",
        "account.change.lock.date",
        "account.lock_exception",
        "account.financial.year.op",
        "peppol.*",
    ),
}
CONTACT_MERGE_WIZARD = "base.partner.merge.automatic.wizard"
# The `open` entries to suggest for merges. An entry that names the model exactly also allows changing a user's contact.
SAFE_OPEN_RULES = {
    f"{CONTACT_MERGE_WIZARD}:action_merge": "base.partner.merge.*",
    "crm.lead:merge_opportunity": "crm.*:merge_opportunity",
}
READ_ONLY_EXEMPT_MODELS = ("ir.attachment", CONTACT_MERGE_WIZARD)

# A wildcard in `open` opens only these keys of `READ_ONLY_MODELS` and these models, which hold no secret and no code.
WILDCARD_OPENABLE_RULES = ("companies", "document history")
WILDCARD_OPENABLE_MODELS = ("ir.sequence*", "ir.exports*", "onboarding.*", "report.paperformat")

DENIED_METHODS = {
    "public links and credential resets": (
        "*portal_url*",
        "*access_token*",
        "*_share",
        "*_share_*",
        "share_*",
        "preview_*",
        "*_preview",
        "action_preview_*",
        "get_access_action",
        "get_*_url",
        "*signup*",
        "*password*",
        "*totp*",
        "*api_key*",
        "*_token",
        "*project_sharing*",
        "*_kiosk",
        "portal_*",
        "invite_by_email",
        "*update_access_rights",
    ),
    "users, groups and credentials": ("*create_users*", "create_from_ui", "*_from_portal"),
    "code and configuration": ("create_mail_template", "save_as_template", "*privacy_lookup*", "install_*"),
    "templates that the caller chooses": (
        "onchange_template_id*",
        "generate_email*",
        "render*",
        "get_mail_values",
        "rating_send_request",
    ),
}
# Entries have the form "model:method".
DENIED_MODEL_METHODS = {
    "public links and credential resets": (
        "rating.rating:reset",
        "delivery.carrier:get_return_label",
        "sign.*:*shared*",
    ),
    "code and configuration": ("website:configurator_*",),
    "merging contacts that nobody has seen": (f"{CONTACT_MERGE_WIZARD}:action_[!m]*", f"{CONTACT_MERGE_WIZARD}:*_cb"),
}

# Methods of Odoo's base and mixin classes whose arguments (paths, values or records) the service doesn't parse.
UNCHECKED_METHODS = tuple(
    """activity_* browse check_field_* clear_caches compute_concurrency_* concat copy_* ensure_one env export_data fetch
    fields_* filtered* flush* formatted_* get_field_translations get_import_templates get_property_* get_view*
    grouped ids init invalidate_* load load_* mail_* mapped message_* modified new onchange pool qweb_* read_*
    recompute refresh search_* sorted static_message_* sudo union update update_field_* view_* web_* with_*""".split()  # noqa: SIM905
)
# These methods are allowed only with `MESSAGE_KEYWORDS`, because Odoo writes any other keyword to the message.
MESSAGE_METHODS = ("message_post", "message_subscribe", "message_unsubscribe")
MESSAGE_KEYWORDS = (
    "body body_is_html subject message_type subtype_xmlid subtype_id subtype_ids partner_ids attachment_ids parent_id"
)


# These names are matched in lowercase, on any model.
SECRET_FIELDS = (
    "*token",
    "*token_secret*",
    "*access_token*",
    "*api_token*",
    "*auth_token*",
    "*refresh_token*",
    "signup_*",
    "*password*",
    "*passwd*",
    "*_pass",
    "*_pwd",
    "*passphrase*",
    "*secret",
    "*secret_*",
    "*_key",
    "*apikey*",
    "*api_key*",
    "*accesskey*",
    "*secretkey*",
    "*privatekey*",
    "*private_key*",
    "*hashkey*",
    "*hashiv*",
    "*hash_iv",
    "*session_iv",
    "*hmac*",
    "*keystore*",
    "*_csid*",
    "*_jwt",
    "*_otp",
    "*_pem",
    "*_p12",
    "*_pfx",
    "*credentials",
    "*credentials_*",
    "webhook_*",
    "*_webhook_*",
    "invitation_*",
    "uuid",
    "*_uuid",
    "callback_hash",
    "session_code",
    "session_link",
    "*kiosk_url",
    "static_map_url",
    "*share_link",
    "*pad_url",
    "pin",
)
# Fields of any type that are secret only on some models. Entries have the form "model:field".
SECRET_MODEL_FIELDS = (
    "*document*:access_url*",
    "*document*:*access_via_link*",
    "sign.*:*_link",
    "survey.*:survey_start_url",
    "survey.*:background_image_url",
    "base.automation:url",
    "generate.simulation.link:url",
    "hr.contract.salary.offer:url",
    "product.feed:url",
    "payment.transaction:return_url",
    "payment.transaction:landing_route",
    "pos.config:self_ordering_url",
    "restaurant.table:identifier",
    "project.*:description_pad",
    "res.company:*_session_id",
    "website:custom_code_*",
)
# A field with one of these names is secret if it is computed from a secret field, which it then contains.
LINK_FIELDS = ("url", "link", "*_url", "*_urls", "*_uri", "*_link")

# Entries have the form "model:field".
UNWRITABLE_FIELDS = {
    "public links and credential resets": (
        "ir.attachment:public",
        "ir.attachment:url",
        "knowledge.article:*_published",
    ),
    "code and configuration": (
        "ir.attachment:res_field",
        "ir.attachment:store_fname",
        "*:*python*",
        "*:compute_code",
        "*:code_exec",
        "*:*javascript*",
        "*:custom_script*",
        "*:*tracking_script*",
        "website*:*_script",
        "*:custom_js*",
        "*:custom_css*",
        "*:custom_code_*",
        "*:sql_query",
        "website.*:arch",
        "website.*:arch_*",
        "website:cdn_*",
        "website:plausible_server",
        "website.menu:mega_menu_content",
        "website.page:cache_key_expr",
        "website.snippet.filter:action_server_id",
        "website.mass_mailing.popup:popup_content",
        "gamification.goal.definition:domain",
        "gamification.goal.definition:batch_user_expression",
        "gamification.goal.definition:res_id_field",
        "hr.salary.rule:quantity",
        "hr.salary.rule:condition_range",
        "hr.salary.rule:amount_percentage_base",
        "hr.rule.parameter.value:parameter_value",
        "account.tax:formula",
        "*:module_*",
        "*:email_layout_xmlid",
        "mail.compose.message:res_domain",
        "mail.compose.message:active_domain",
        "res.country:address_view_id",
    ),
    "users, groups and credentials": (
        "crm.lead2opportunity.*:duplicated_lead_ids",
        "hr.employee:leave_manager_id",
        "hr.employee:attendance_manager_id",
    ),
}

# These actions create or change a bank account, so they require approval.
BANK_ACCOUNT_ACTIONS = (
    "res.partner.bank:*",
    "account.setup.bank.manual.config:*",
    "hr.bank.account.*",
    "*:set_bank_account",
    "*:*_bank_account_trust",
    "account.bank.statement.line:reconcile",
)
BANK_ACCOUNT_FIELDS = {"hr.employee": ("salary_distribution",), "res.bank": ("bic",)}
