"""Read-only callers, roles and named tokens."""

import hashlib
import json
from functools import partial

import pytest

from tests.support.odoo import ROOT, make_unique_name
from tests.support.service import ToolCallError, assert_all_forbidden, expect_error

EXAMPLE_POLICY = (ROOT / "policy.example.toml").read_text()
READ_METHODS = {
    *("version_info", "authenticate", "context_get", "read", "search", "search_read", "web_search_read"),
    *("fields_get", "get_views", "fields_view_get", "has_group", "has_access", "check_access_rights", "search_count"),
    *("exists", "get_base_url"),
}


def build_token_entry(role):
    """Return the policy file's entry for a token whose name, value and role are all `role`."""
    return f'\n[tokens.{role}]\nsha256 = "{hashlib.sha256(role.encode()).hexdigest()}"\nrole = "{role}"\n'


@pytest.fixture
def start_with_role(start_service, connect_agent):
    def start_and_connect(role, policy=EXAMPLE_POLICY, **settings):
        return connect_agent(start_service(policy=policy + build_token_entry(role), **settings).url, role)

    return start_and_connect


@pytest.mark.parametrize("source", ["setting", "role"])
def test_read_only_caller_cannot_use_any_write_tool(odoo, start_service, start_with_role, proxy, source):
    settings = {"odoo_url": proxy.url, "credential_type": "key"}
    agent = (
        start_service(mcp_read_only=True, **settings)
        if source == "setting"
        else start_with_role("read_only", **settings)
    )
    order = odoo.create_order()
    order_arguments = {"model": "sale.order", "id": order}
    calls = [
        lambda: agent.odoo_create(model="res.partner", values={"name": "x"}),
        lambda: agent.odoo_write(model="sale.order", ids=[order], values={"note": "x"}),
        lambda: agent.odoo_unlink(model="sale.order", ids=[order]),
        lambda: agent.odoo_call_method(model="sale.order", ids=[order], method="Confirm"),
        lambda: agent.odoo_call_method(model="sale.order", ids=[order], method="Create Invoice"),
        lambda: agent.execute_kw("sale.order", "action_confirm", [order]),
        lambda: agent.execute_kw("sale.order", "get_something_harmless", [order]),
        lambda: agent.execute_kw("sale.order", "copy", [order]),
        lambda: agent.execute_kw("res.partner", "name_create", "x"),
        lambda: agent.execute_kw("res.partner", "toggle_active", [1]),
        lambda: agent.odoo_post_message(**order_arguments, body="x"),
        lambda: agent.odoo_schedule_activity(**order_arguments, summary="x"),
        lambda: agent.odoo_attach_file(**order_arguments, name="x", text="x"),
        lambda: agent.data_import(model="res.partner", format="csv", data="name\nx"),
        lambda: agent.report_generator(report_name="sale.report_saleorder", ids=[order], format="pdf"),
    ]
    assert_all_forbidden(calls, "read-only")
    assert agent.execute_kw("sale.order", "search_count", [["id", "=", order]]) == 1
    assert agent.data_export(model="sale.order", ids=[order], format="csv")["count"] == 1
    assert {request.method for request in proxy.requests} <= READ_METHODS


def test_allowlist_role_permits_only_listed_actions(odoo, start_with_role):
    agent = start_with_role("lead_intake")
    [lead] = agent.odoo_create(model="crm.lead", values={"name": make_unique_name(), "country_id": "Italy"})["ids"]
    agent.odoo_post_message(model="crm.lead", id=lead, body="From the web form")
    assert odoo.read_field("crm.lead", lead, "country_id")[1] == "Italy"
    assert agent.odoo_list_models()["models"].keys() == {"crm.lead", "res.partner"}
    assert agent.odoo_describe_model(model="crm.lead")["rights"] == ["read", "create"]
    calls = [
        lambda: agent.odoo_write(model="crm.lead", ids=[lead], values={"name": "x"}),
        lambda: agent.odoo_call_method(model="crm.lead", ids=[lead], method="action_set_won"),
        lambda: agent.odoo_create(model="crm.lead", values={"name": "x", "tag_ids": [{"name": "new"}]}),
        lambda: agent.odoo_search_read(model="sale.order"),
        lambda: agent.odoo_search_read(model="res.partner", fields=["sale_order_ids.amount_total"]),
        lambda: agent.data_export(model="crm.lead", format="csv"),
    ]
    assert_all_forbidden(calls, "roles.lead_intake")


def test_denied_model_hides_its_messages_and_attachments(odoo, start_with_rules):
    agent, order, name = start_with_rules('deny = ["sale.order*"]'), odoo.create_order(), make_unique_name()
    attachment = odoo.create("ir.attachment", name=name, res_model="sale.order", res_id=order, datas="YQ==")
    assert agent.search_ids("mail.message", [["model", "=", "sale.order"]]) == []
    assert agent.odoo_aggregate(model="mail.message", domain=[["model", "=", "sale.order"]])["groups"] == [{"count": 0}]
    calls = [
        lambda: agent.odoo_read_file(attachment_id=attachment),
        lambda: agent.report_generator(report_name="sale.report_saleorder", ids=[order], format="html"),
        lambda: agent.odoo_search_read(model="res.partner", domain=[["sale_order_ids.amount_total", ">", 1]]),
    ]
    assert_all_forbidden(calls)


def test_denied_action_applies_to_lines_and_wizards(odoo, start_with_rules):
    agent = start_with_rules(
        'deny = ["sale.order.line:unlink", "account.payment.register", "sale.order:action_confirm"]'
    )
    order = odoo.create_order()
    [line] = odoo.read_field("sale.order", order, "order_line")
    calls = [
        lambda: agent.odoo_write(model="sale.order", ids=[order], values={"order_line": [[2, line]]}),
        lambda: agent.odoo_call_method(model="sale.order", ids=[order], method="Confirm"),
        lambda: agent.odoo_call_method(
            model="account.move",
            ids=[odoo.create_invoice()],
            method="action_register_payment",
            wizard={"button": "primary"},
        ),
    ]
    assert_all_forbidden(calls, "deny")
    assert odoo("sale.order", "read", [order], ["state", "order_line"]) == [
        {"id": order, "state": "draft", "order_line": [line]}
    ]


def test_hidden_field_is_not_exposed_by_any_tool(odoo, start_with_rules):
    agent = start_with_rules('hidden_fields = ["res.partner:email"]')
    email = f"{make_unique_name().replace(' ', '.').lower()}@example.com"
    partner = odoo.create_partner(email=email)
    order = odoo.create_order(partner_id=partner)
    results = [
        agent.odoo_read(model="res.partner", ids=[partner]),
        agent.odoo_search_read(model="res.partner", domain=[["id", "=", partner]]),
        agent.data_export(model="res.partner", ids=[partner], format="csv"),
        agent.execute_kw("res.partner", "read", [partner]),
    ]
    assert email not in json.dumps(results)
    assert agent.search_ids("sale.order", [["partner_id", "ilike", email]]) == []
    assert agent.search_ids("res.partner", [["display_name", "ilike", email]]) == []
    calls = [
        lambda: agent.odoo_read(model="res.partner", ids=[partner], fields=["email"]),
        lambda: agent.odoo_read(model="res.partner", ids=[partner], fields=["email_normalized"]),
        lambda: agent.odoo_read(model="res.partner", ids=[partner], fields=["email_formatted"]),
        lambda: agent.odoo_read(model="res.users", ids=[odoo.uid], fields=["email"]),
        lambda: agent.odoo_read(model="sale.order", ids=[order], fields=["partner_id.email"]),
        lambda: agent.odoo_search_read(model="mail.tracking.value"),
        lambda: agent.execute_kw("res.partner", "name_search", email),
        lambda: agent.report_generator(report_name="sale.report_saleorder", ids=[order], format="html"),
    ]
    assert_all_forbidden(calls)


def test_role_is_restricted_to_its_companies(odoo, start_with_role, admin):
    other_company = next(company for company in odoo.read_field("res.users", odoo.uid, "company_ids") if company != 1)
    lead = odoo.create("crm.lead", name=make_unique_name(), company_id=other_company, team_id=False, user_id=False)
    agent = start_with_role("one", "[roles.one]\ncompanies = [1]")
    assert admin.search_ids("crm.lead", [["id", "=", lead]]) == [lead]
    assert agent.search_ids("crm.lead", [["id", "=", lead]]) == []
    with expect_error("access_denied"):
        agent.odoo_write(model="crm.lead", ids=[lead], values={"name": "x"})
    with expect_error("forbidden", "companies"):
        agent.odoo_search_read(model="crm.lead", context={"allowed_company_ids": [1, other_company]})
    with expect_error("forbidden", "companies"):
        agent.odoo_create(model="crm.lead", values={"name": "x", "company_id": other_company})


def test_open_rules_override_default_policy(odoo, start_with_role, start_with_rules):
    partner, number = odoo.create_partner(), make_unique_name()
    start_with_role("treasurer").odoo_write(
        model="res.partner", ids=[partner], values={"bank_ids": [{"acc_number": number}]}
    )
    assert odoo.count_records("res.partner.bank", ["partner_id", "=", partner], ["acc_number", "=", number]) == 1

    agent = start_with_rules('open_fields = ["sale.order:access_token"]\ncontext_keys = ["default_city"]')
    order = odoo.create_order(access_token=number)
    [record] = agent.odoo_read(model="sale.order", ids=[order], fields=["access_token"])["records"]
    assert record["access_token"] == number
    [partner_id] = agent.odoo_create(model="res.partner", values={"name": "x"}, context={"default_city": "Forlì"})[
        "ids"
    ]
    assert odoo.read_field("res.partner", partner_id, "city") == "Forlì"


def test_each_request_uses_role_of_its_own_token(start_service, connect_agent):
    agent = connect_agent(
        start_service(policy=EXAMPLE_POLICY + build_token_entry("analyst") + build_token_entry("treasurer")).url
    )
    for role in ("analyst", "treasurer", "analyst"):
        agent.http.headers["Authorization"] = f"Bearer {role}"
        assert agent.odoo_whoami()["policy"]["role"] == role
        assert ("odoo_write" in str(agent.send_request("tools/list")["tools"])) is (role == "treasurer")


def test_uploaded_file_and_wizard_token_are_scoped_to_their_caller(odoo, start_service, connect_agent):
    url = start_service(policy=EXAMPLE_POLICY + build_token_entry("default") + build_token_entry("treasurer")).url
    owner_agent, other_agent, invoice = (
        connect_agent(url, "default"),
        connect_agent(url, "treasurer"),
        odoo.create_invoice(),
    )
    with expect_error("not_found"):
        other_agent.data_import(model="res.partner", format="csv", data=owner_agent.upload_file(b"name\nx"))
    payment_arguments = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    token = owner_agent.odoo_call_method(**payment_arguments)["wizard"]["token"]
    with expect_error("not_found"):
        other_agent.odoo_call_method(**payment_arguments, wizard={"token": token, "button": "primary"})
    assert odoo.read_field("account.move", invoice, "payment_state") == "not_paid"


def test_hidden_field_is_not_searchable_through_display_name(odoo, start_with_rules):
    email = f"{make_unique_name().split()[1]}@example.com"
    odoo.create_partner(email=email)
    agent = start_with_rules('hidden_fields = ["res.partner:email"]')
    assert agent.search_ids("res.partner", [["display_name", "=?", email]]) == []


def create_owned_records(odoo, model, record_id):
    """Create an attachment, an activity and a follower on a record. Return a domain for each model of owned records."""
    owner_domain = [["res_model", "=", model], ["res_id", "=", record_id]]
    messages = odoo.search_ids("mail.message", ["model", "=", model], ["res_id", "=", record_id])
    odoo.create_attachment("a.txt", b"a", res_model=model, res_id=record_id)
    odoo(model, "activity_schedule", [record_id], "mail.mail_activity_data_todo", user_id=odoo.uid)
    odoo(model, "message_subscribe", [record_id], [odoo.create_partner()])
    return {
        "mail.message": [["id", "in", messages]],
        "mail.tracking.value": [["mail_message_id", "in", messages]],
        "mail.followers": owner_domain,
        "mail.activity": owner_domain,
        "ir.attachment": owner_domain,
    }


@pytest.mark.parametrize("rules", ['deny = ["crm.*"]', "companies = [1]"])
def test_owned_records_inherit_visibility_of_their_owner(odoo, admin, start_with_rules, rules):
    other_company = next(company for company in odoo.read_field("res.users", odoo.uid, "company_ids") if company != 1)
    lead = odoo.create("crm.lead", name=make_unique_name(), company_id=other_company, team_id=False, user_id=False)
    odoo("crm.lead", "write", [lead], {"expected_revenue": 4321})
    order = odoo.create_order()
    odoo("sale.order", "action_confirm", [order])
    agent = start_with_rules(rules)
    for model, domain in create_owned_records(odoo, "crm.lead", lead).items():
        ids = admin.search_ids(model, domain)
        assert ids and agent.search_ids(model, domain) == agent.execute_kw(model, "search", domain) == [], model
        assert agent.odoo_aggregate(model=model, domain=domain)["groups"] == [{"count": 0}]
        with pytest.raises(ToolCallError, match=r"forbidden|access_denied"):
            agent.odoo_read(model=model, ids=ids[:1], fields=["id"])
    with pytest.raises(ToolCallError, match=r"forbidden|access_denied"):
        agent.odoo_create(model="mail.followers", values={"res_model": "crm.lead", "res_id": lead, "partner_id": 1})
    for model, domain in create_owned_records(odoo, "sale.order", order).items():
        assert agent.search_ids(model, domain) == admin.search_ids(model, domain) != [], model


def test_undeclared_copies_of_hidden_field_are_hidden(odoo, start_with_rules):
    agent = start_with_rules('hidden_fields = ["product.*:standard_price", "res.partner:email", "res.partner:mobile"]')
    copies = [
        ("crm.lead", "phone_mobile_search"),
        ("crm.lead", "email_from"),
        ("crm.lead", "email_normalized"),
        ("mail.message", "email_from"),
        ("stock.quant", "value"),
        ("stock.move", "price_unit"),
        odoo.select_by_version(19, ("product.value", "value"), ("stock.valuation.layer", "unit_cost")),
    ]
    assert_all_forbidden(
        [partial(agent.odoo_search_read, model=model, fields=[field]) for model, field in copies], "hides"
    )
    assert agent.odoo_search_read(model="crm.lead", fields=["name", "phone", "expected_revenue"])["records"]
    assert agent.odoo_search_read(model="product.product", fields=["name", "list_price", "qty_available"])["records"]
