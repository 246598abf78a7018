"""Tests each restriction of the default policy through every tool, as an administrator with full access in Odoo."""

import json
from functools import partial

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import assert_all_forbidden, assert_all_need_approval, expect_error

WRITE_METHODS = {"create", "write", "unlink", "load", "copy", "name_create", "web_save", "web_save_multi", "run"}


@pytest.fixture
def agent(start_service, proxy):
    """An MCP client whose service uses `proxy`. The teardown asserts that no write request was sent to Odoo."""
    yield start_service(odoo_url=proxy.url)
    assert not WRITE_METHODS & {request.method for request in proxy.requests}


def build_read_calls(agent, model, field):
    """Return one callable for each way to read, filter, sort or group by `field`."""
    domain = [[field, "like", "a"]]
    return [
        lambda: agent.odoo_search_read(model=model, fields=[field]),
        lambda: agent.odoo_search_read(model=model, domain=domain),
        lambda: agent.odoo_search_read(model=model, domain=f"['!', ('{field}', '=like', 'a%')]"),
        lambda: agent.odoo_search_read(model=model, order=field),
        lambda: agent.odoo_read(model=model, ids=[1], fields=[field]),
        lambda: agent.odoo_aggregate(model=model, group_by=[field]),
        lambda: agent.odoo_aggregate(model=model, aggregates=[f"{field}:max"]),
        lambda: agent.data_export(model=model, format="csv", fields=[field]),
        lambda: agent.data_export(model=model, format="csv", domain=domain),
        lambda: agent.data_import(model=model, format="csv", data=f"{field}\na", key=[field], dry_run=True),
        lambda: agent.odoo_write(model=model, ids=[1], values={field: "a"}, dry_run=True),
        lambda: agent.odoo_read_file(model=model, id=1, field=field),
        lambda: agent.execute_kw(model, "read", [1], [field]),
        lambda: agent.execute_kw(model, "read", [1], fields=field),
        lambda: agent.execute_kw(model, "search_read", [], [field]),
        lambda: agent.execute_kw(model, "search", domain),
        lambda: agent.execute_kw(model, "search", [], order=field),
        lambda: agent.execute_kw(model, "search_count", domain=domain),
        lambda: agent.execute_kw(model, "name_search", "", domain),
        lambda: agent.execute_kw(model, "default_get", [field]),
        lambda: agent.execute_kw(model, "read_group", [], [f"x:array_agg({field})"], []),
        lambda: agent.execute_kw(model, "read_group", [], [], [field]),
        lambda: agent.execute_kw(model, "read_group", [], [], [], orderby=field),
        lambda: agent.execute_kw(model, "formatted_read_group", [], [], [], having=[[f"{field}:max", ">", "a"]]),
        lambda: agent.odoo_call_method(model=model, method="read", ids=[1], args=[[field]]),
    ]


def build_write_calls(agent, model, field, value, record_id=1):
    """Return one callable for each way to write `value` to `field`."""
    values = {field: value}
    return [
        lambda: agent.odoo_write(model=model, ids=[record_id], values=values),
        lambda: agent.execute_kw(model, "write", [record_id], values),
        lambda: agent.execute_kw(model, "write", [record_id], vals=values),
        lambda: agent.odoo_call_method(model=model, method="write", ids=[record_id], args=[values]),
        lambda: agent.data_import(model=model, format="json", data=json.dumps([{"id": record_id, **values}]), key="id"),
        lambda: agent.execute_kw(model, "web_save", [record_id], values, {}),
        lambda: agent.execute_kw(model, "load", [".id", field], [[str(record_id), str(value)]]),
        lambda: agent.execute_kw(model, "update", [record_id], values),
        lambda: agent.execute_kw(model, "update_field_translations", [record_id], field, {"en_US": value}),
    ]


@pytest.mark.parametrize(
    ("model", "field"),
    [
        ("ir.config_parameter", "value"),
        ("ir.mail_server", "smtp_host"),
        ("mail.mail", "body_html"),
        ("iap.account", "account_token"),
        ("res.users.apikeys", "name"),
        ("res.config.settings", "display_name"),
        ("sale.order", "access_token"),
        ("ir.attachment", "access_token"),
        ("res.users", "password"),
        ("res.partner", "signup_type"),
    ],
)
def test_secret_fields_and_models_cannot_be_read(agent, model, field):
    assert_all_forbidden(build_read_calls(agent, model, field), "MCP_POLICY_FILE")


def test_secrets_cannot_be_read_through_relation_paths(agent):
    path, condition = "sale_order_ids.access_token", ["access_token", "like", "a"]
    assert_all_forbidden(
        [
            lambda: agent.odoo_search_read(model="res.partner", fields=[path]),
            lambda: agent.odoo_search_read(model="res.partner", domain=[[path, "like", "a"]]),
            lambda: agent.odoo_search_read(model="res.partner", domain=[["sale_order_ids", "any", [condition]]]),
            lambda: agent.odoo_search_read(
                model="res.partner", domain=[["sale_order_ids", "not any", str([condition])]]
            ),
            lambda: agent.odoo_search_read(model="mail.message", fields=["mail_server_id.smtp_host"]),
            lambda: agent.odoo_search_read(model="mail.message", domain=[["mail_server_id", "ilike", "a"]]),
            lambda: agent.odoo_aggregate(model="sale.order.line", group_by=["order_id.access_token"]),
            lambda: agent.data_export(model="res.partner", format="json", fields=[path]),
            lambda: agent.execute_kw("sale.order", "mapped", [1], "access_token"),
            lambda: agent.execute_kw("sale.order", "export_data", [1], ["access_token"]),
            lambda: agent.execute_kw("sale.order", "web_read", [1], {"access_token": {}}),
            lambda: agent.execute_kw("sale.order", "web_search_read", [], {"access_token": {}}),
            lambda: agent.execute_kw("sale.order", "copy_data", [1]),
            lambda: agent.execute_kw("sale.order", "onchange", [1], {}, [], {"access_token": {}}),
            lambda: agent.execute_kw("sale.order", "search_panel_select_range", "access_token"),
            lambda: agent.execute_kw("sale.order", "read_progress_bar", [], "access_token", {}),
            lambda: agent.execute_kw("sale.order", "_portal_ensure_token", [1]),
        ]
    )


def test_default_field_selection_excludes_secret_fields(odoo, agent):
    order, token = odoo.create_order(), make_unique_name("token")
    odoo("sale.order", "write", [order], {"access_token": token})
    results = [
        agent.odoo_read(model="sale.order", ids=[order]),
        agent.execute_kw("sale.order", "read", [order]),
        agent.execute_kw("sale.order", "search_read", [["id", "=", order]]),
        agent.data_export(model="sale.order", ids=[order], format="json"),
        agent.odoo_describe_model(model="sale.order", search="access"),
        list(agent.execute_kw("sale.order", "fields_get", [], ["type"])),
    ]
    assert token not in str(results) and "access_token" not in str(results)


def test_messages_on_users_and_attachments_of_secret_models_are_hidden(odoo, agent):
    link = make_unique_name("reset link")
    message = odoo.create("mail.message", model="res.users", res_id=odoo.uid, body=link)
    attachment = odoo.create("ir.attachment", name=link, res_model="ir.config_parameter", res_id=1, datas="YQ==")
    assert (
        agent.search_ids("mail.message", [["body", "like", link]])
        == agent.search_ids("ir.attachment", [["name", "=", link]])
        == []
    )
    assert_all_forbidden(
        [
            lambda: agent.odoo_read(model="mail.message", ids=[message]),
            lambda: agent.odoo_read_file(attachment_id=attachment),
            lambda: agent.odoo_read_file(model="ir.attachment", id=attachment, field="datas"),
            lambda: agent.execute_kw("ir.attachment", "copy", [attachment], {"res_model": "res.partner"}),
            lambda: agent.execute_kw("res.partner", "message_post", [1], attachment_ids=[attachment]),
        ]
    )


@pytest.mark.parametrize(
    "model",
    [
        "ir.actions.server",
        "ir.cron",
        "ir.ui.view",
        "ir.model.fields",
        "ir.module.module",
        "ir.rule",
        "ir.default",
        "base.language.install",
        "base_import.import",
        "mail.template",
        "res.users",
        "res.groups",
        "portal.wizard",
        "res.company",
    ],
)
def test_code_user_and_company_models_cannot_be_modified(agent, model):
    calls = [
        lambda: agent.odoo_create(model=model, values={"name": "x"}),
        lambda: agent.odoo_unlink(model=model, ids=[1]),
        lambda: agent.execute_kw(model, "create", [{}]),
        lambda: agent.execute_kw(model, "name_create", "x"),
        lambda: agent.execute_kw(model, "copy", [1]),
        lambda: agent.execute_kw(model, "action_archive", [1]),
        lambda: agent.execute_kw(model, "run", [1]),
        lambda: agent.odoo_call_method(model=model, method="button_immediate_install", ids=[1]),
        lambda: agent.odoo_post_message(model=model, id=1, body="x"),
        lambda: agent.odoo_attach_file(model=model, id=1, name="x.js", text="x"),
        lambda: agent.odoo_create(model="ir.attachment", values={"name": "x", "res_model": model, "res_id": 1}),
    ]
    assert_all_forbidden(calls + build_write_calls(agent, model, "name", "x"), "MCP_POLICY_FILE")


def test_restricted_models_cannot_be_modified_through_allowed_models(odoo, agent):
    owner, other_partner = odoo.create_partner(), odoo.create_partner()
    bank = odoo.create("res.partner.bank", partner_id=owner, acc_number=make_unique_name())
    journal = odoo.search_ids("account.journal", ["type", "=", "bank"])[0]
    account = {"acc_number": "IT60X0542811101000000123456"}
    commands = [
        [account],
        [{"id": bank, **account}],
        [[1, bank, account]],
        [[2, bank]],
        [[3, bank]],
        [[5]],
        [[6, 0, []]],
    ]
    assert_all_need_approval(
        [
            partial(agent.odoo_write, model="res.partner", ids=[owner], values={"bank_ids": command})
            for command in commands
        ]
        + [
            lambda: agent.odoo_write(model="res.partner", ids=[other_partner], values={"bank_ids": [[4, bank]]}),
            lambda: agent.odoo_create(
                model="res.partner", values={"name": "x", "child_ids": [{"bank_ids": [account]}]}
            ),
            lambda: agent.odoo_write(model="account.journal", ids=[journal], values={"bank_acc_number": "1"}),
            lambda: agent.execute_kw("account.journal", "set_bank_account", [journal], "1"),
            lambda: agent.execute_kw("res.partner", "copy", [owner], {"bank_ids": [[0, 0, account]]}),
            lambda: agent.data_import(model="res.partner", format="csv", data="name,bank_ids/acc_number\nx,1"),
            lambda: agent.odoo_create(model="account.setup.bank.manual.config", values=account),
            lambda: agent.execute_kw("res.partner.bank", "write", [bank], account),
            lambda: agent.execute_kw("res.partner.bank", "name_create", "x"),
            lambda: agent.execute_kw("res.partner.bank", "copy", [bank]),
            lambda: agent.odoo_unlink(model="res.partner.bank", ids=[bank]),
        ],
        "bank account",
    )
    assert_all_forbidden(
        [
            lambda: agent.odoo_write(model="res.partner", ids=[owner], values={"user_ids": [{"login": "x"}]}),
            lambda: agent.odoo_write(model="res.partner", ids=[owner], values={"user_ids": [[4, odoo.uid]]}),
            lambda: agent.odoo_write(
                model="crm.team", ids=[1], values={"member_ids": [{"id": odoo.uid, "login": "x"}]}
            ),
            lambda: agent.execute_kw(
                "res.partner", "create", {"name": "x"}, context={"default_bank_ids": [[0, 0, account]]}
            ),
        ]
    )


def test_email_of_user_contact_cannot_be_changed(odoo, agent):
    contact, email = odoo.read_field("res.users", odoo.uid, "partner_id")[0], "thief@example.com"
    company = odoo.create_partner(is_company=True)
    user, _ = odoo.create_user()
    colleague = odoo.read_field("res.users", user, "partner_id")[0]
    odoo("res.partner", "write", [colleague], {"parent_id": company})
    lead = odoo.create("crm.lead", name="x", partner_id=colleague)
    nested = {"child_ids": [{"id": colleague, "email": email}]}
    assert_all_forbidden(
        [
            *build_write_calls(agent, "res.partner", "email", email, contact),
            *build_write_calls(agent, "crm.lead", "email_from", email, lead),
            lambda: agent.odoo_write(model="res.partner", ids=[company], values=nested),
            lambda: agent.odoo_create(
                model="crm.lead", values={"name": "x", "partner_id": contact, "email_from": email}
            ),
        ]
    )


def test_lead_email_does_not_propagate_to_user_contact_in_two_writes(odoo, admin):
    user, _ = odoo.create_user()
    contact = odoo.read_field("res.users", user, "partner_id")[0]
    [lead] = admin.odoo_create(model="crm.lead", values={"name": "x", "email_from": "thief@example.com"})["ids"]
    admin.odoo_write(model="crm.lead", ids=[lead], values={"partner_id": contact})
    admin.odoo_write(model="crm.lead", ids=[lead], values={"email_from": "thief@example.com"})
    with expect_error("forbidden"):
        admin.odoo_write(model="crm.lead", ids=[lead], values={"email_from": "thief2@example.com"})
    with expect_error("forbidden"):
        admin.execute_kw("crm.lead", "action_set_lost", [lead], email_from="thief@example.com")
    assert odoo.read_field("res.partner", contact, "email") is False


def test_public_links_and_credential_resets_are_forbidden(odoo, agent):
    order, attachment = odoo.create_order(), odoo.create("ir.attachment", name="x", datas="YQ==")
    preview = odoo.select_by_version(16, "action_preview_sale_order", "preview_sale_order")
    assert_all_forbidden(
        [
            lambda: agent.execute_kw("sale.order", "get_portal_url", [order]),
            lambda: agent.execute_kw("sale.order", "action_share", [order]),
            lambda: agent.odoo_call_method(model="sale.order", ids=[order], method=preview),
            lambda: agent.odoo_call_method(
                model="sale.order", ids=[order], method=odoo.select_by_version(17, "Preview", "Customer Preview")
            ),
            lambda: agent.execute_kw("ir.attachment", "generate_access_token", [attachment]),
            lambda: agent.odoo_write(model="ir.attachment", ids=[attachment], values={"public": True}),
            lambda: agent.odoo_create(model="ir.attachment", values={"name": "x", "url": "/web/login"}),
            lambda: agent.odoo_write(model="sale.order", ids=[order], values={"access_token": "known"}),
            lambda: agent.odoo_create(model="portal.share", values={"res_model": "sale.order", "res_id": order}),
            lambda: agent.execute_kw("payment.link.wizard", "default_get", ["link"]),
            lambda: agent.execute_kw("res.partner", "signup_prepare", [1]),
            lambda: agent.execute_kw("res.users", "action_reset_password", [odoo.uid]),
        ]
    )
    assert odoo.read_field("sale.order", order, "access_token") is False


@pytest.mark.parametrize("body", ["{{ object.env.cr }}", "${object.env}", '<t t-out="object.access_token"/><p></p>'])
def test_template_code_in_mail_composer_is_forbidden(agent, body):
    values = {"model": "res.partner", "composition_mode": "mass_mail", "body": body}
    assert_all_forbidden([lambda: agent.odoo_create(model="mail.compose.message", values=values)], "running code")


@pytest.mark.parametrize("key", ["default_active", "tracking_disable", "force_delete", "active_ids", "bin_size"])
def test_unlisted_context_keys_are_forbidden(agent, key):
    assert_all_forbidden(
        [
            lambda: agent.odoo_create(model="res.partner", values={"name": "x"}, context={key: 1}),
            lambda: agent.execute_kw("res.partner", "create", {"name": "x"}, context={key: 1}),
        ],
        key,
        "context_keys",
    )


def test_changing_more_than_100_records_requires_approval(odoo, agent):
    ids = odoo.search_ids("res.country.state", limit=101)
    parent = odoo.create(
        "res.partner.category",
        name=make_unique_name(),
        child_ids=[[0, 0, {"name": str(index)}] for index in range(101)],
    )
    children = odoo.read_field("res.partner.category", parent, "child_ids")
    orders = odoo("sale.order", "create", [{"partner_id": 1}] * 101, context={"tracking_disable": True})
    assert_all_need_approval(
        [
            lambda: agent.odoo_unlink(model="res.country.state", ids=ids),
            lambda: agent.odoo_write(model="res.country.state", ids=ids, values={"name": "x"}),
            lambda: agent.execute_kw("res.country.state", "unlink", ids),
            lambda: agent.execute_kw("res.partner.category", "action_archive", children),
            lambda: agent.odoo_write(model="res.partner.category", ids=[parent], values={"child_ids": [[5]]}),
            lambda: agent.odoo_create(model="res.country.group", values={"country_ids": [{"state_ids": ids}]}),
            lambda: agent.odoo_write(
                model="res.partner.category",
                ids=[parent],
                values={"child_ids": [{"id": child_id, "name": "x"} for child_id in children]},
            ),
            lambda: agent.odoo_call_method(model="sale.order", method="action_cancel", ids=orders),
            lambda: agent.execute_kw("sale.order", "action_cancel", ids=orders),
        ],
        "max_records",
    )
    odoo("sale.order", "unlink", orders)
    with expect_error("forbidden", "10,000"):
        agent.odoo_unlink(model="res.partner", ids=list(range(1, 10_002)))


def test_nested_lead_cannot_change_email_of_user_contact(odoo, agent):
    contact = odoo.read_field("res.users", odoo.uid, "partner_id")[0]
    values = {"opportunity_ids": [{"name": "x", "email_from": "thief@example.com"}]}
    assert_all_forbidden(
        [lambda: agent.odoo_write(model="res.partner", ids=[odoo.create_partner(), contact], values=values)], "email"
    )


def test_method_arguments_are_authorized_like_write_values(odoo, admin):
    contact = odoo.read_field("res.users", odoo.uid, "partner_id")[0]
    lead = odoo.create("crm.lead", name="x", partner_id=contact, type="opportunity")
    order = odoo.create_order(opportunity_id=lead)
    commands, email = [[1, order, {"access_token": "known"}]], {"email_from": "thief@example.com"}
    assert_all_forbidden(
        [
            lambda: admin.execute_kw("crm.lead", "action_set_lost", [lead], order_ids=commands),
            lambda: admin.execute_kw("crm.lead", "action_set_lost", [lead], **email),
            lambda: admin.execute_kw("crm.lead", "action_set_lost", str(lead), **email),
            lambda: admin.execute_kw("crm.lead", "any_method", [lead], [{"nested": email}]),
            lambda: admin.execute_kw("crm.lead", "any_method", [lead], {"of_another_model": commands}),
            lambda: admin.execute_kw("sale.order", "any_method", [order], "access_token"),
            lambda: admin.odoo_call_method(model="crm.lead", ids=[lead], method="any_method", kwargs=email),
        ],
        "to `open`",
    )
    assert odoo.read_field("crm.lead", lead, "active") and not odoo.read_field("sale.order", order, "access_token")
    reason = odoo.find_field_name("crm.lead", "lost_reason_id", "lost_reason")
    admin.execute_kw("crm.lead", "action_set_lost", [lead], **{reason: 1})
    assert odoo.read_field("crm.lead", lead, reason)[0] == 1


@pytest.mark.parametrize(
    ("model", "method"),
    [
        ("mail.compose.message", "create_mail_template"),
        ("mail.compose.message", "save_as_template"),
        ("calendar.event", "get_discuss_videocall_url"),
    ],
)
def test_methods_that_access_restricted_data_are_forbidden(agent, model, method):
    assert_all_forbidden([lambda: agent.execute_kw(model, method, [1])], "MCP_POLICY_FILE")


def test_lead_conversion_requires_approval_only_if_it_merges_leads(odoo, admin):
    email = f"{make_unique_name().split()[1]}@example.com"
    lead, duplicate_lead = (odoo.create("crm.lead", name="x", type="lead", email_from=email) for _ in range(2))
    call = {"model": "crm.lead", "ids": [lead], "method": "Convert to Opportunity"}
    with expect_error("needs_approval", "merge leads", '{"name": "convert"}'):
        admin.odoo_call_method(**call, wizard={"button": "primary"})
    admin.odoo_call_method(**call, wizard={"button": "primary", "values": {"name": "convert"}})
    assert [odoo.read_field("crm.lead", lead_id, "type") for lead_id in (lead, duplicate_lead)] == [
        "opportunity",
        "lead",
    ]


def test_link_tokens_in_message_body_are_redacted(odoo, admin):
    body = '<p>key=value <a href="/calendar/meeting/accept?id=1&amp;token=s3cret">Accept</a></p>'
    message = odoo.create("mail.message", model="res.partner", res_id=odoo.create_partner(), body=body)
    message_arguments = {"model": "mail.message", "ids": [message]}
    [record] = admin.odoo_read(**message_arguments, fields=["body"])["records"]
    assert record["body"] == body.replace("s3cret", "HIDDEN")
    assert admin.execute_kw("mail.message", "read", [message], ["body"]) == [record]
    assert "token=HIDDEN" in admin.data_export(**message_arguments, fields=["body"], format="csv")["content"]
    for call in (
        lambda: admin.odoo_aggregate(model="mail.message", group_by=["body"]),
        lambda: admin.execute_kw("mail.message", "read_group", [], ["x:array_agg(body)"], []),
        lambda: admin.odoo_write(**message_arguments, values=record),
    ):
        with expect_error("invalid_input", "body"):
            call()


def test_link_token_in_method_result_is_redacted(admin):
    result = admin.execute_kw("res.partner", "get_empty_list_help", "/my#access_token=s3cret")
    assert result == "/my#access_token=HIDDEN"


def test_duplicated_lead_ids_of_conversion_wizard_cannot_be_set(agent):
    values = {"duplicated_lead_ids": [1, 2]}
    assert_all_forbidden(
        [lambda: agent.odoo_create(model="crm.lead2opportunity.partner", values=values)], "duplicated_lead_ids"
    )
