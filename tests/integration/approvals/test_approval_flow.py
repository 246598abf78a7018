"""A change that needs approval runs once, exactly as the approval page showed it."""

import asyncio
import json
import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from mcp import Client, StdioServerParameters
from playwright.sync_api import sync_playwright

from app.errors import InvalidSettingError
from app.jobs import repository
from app.storage import Repository, file_store
from app.utils.units import DAY
from tests.conftest import FIRST_ODOO, LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request, extract_page_text, run_with_approval
from tests.support.oauth import OAuthClient
from tests.support.odoo import make_unique_name
from tests.support.scenarios import PRIMARY_BUTTON
from tests.support.service import COMMAND, assert_all_forbidden, build_environment, expect_error, serve_in_subprocess

VIEWPORTS = {"phone": {"width": 375, "height": 667}, "desktop": {"width": 1280, "height": 800}}


class BankAccountRequest:
    """The arguments of a call that creates a bank account for a new vendor."""

    def __init__(self, odoo, **vendor_values):
        self.odoo, self.number = odoo, make_unique_name("IT60")
        self.vendor = odoo.create_partner(**vendor_values)
        self.arguments = {"model": "res.partner.bank", "values": {"partner_id": self.vendor, "acc_number": self.number}}

    def request_approval(self, agent, **arguments):
        """Send the call, and return its `needs_approval` error."""
        return expect_approval_request(lambda: agent.odoo_create(**self.arguments, **arguments))

    def search_ids(self):
        """Return the ids of the vendor's bank accounts."""
        return self.odoo.search_ids("res.partner.bank", ["partner_id", "=", self.vendor])


@pytest.fixture
def account(odoo):
    return BankAccountRequest(odoo)


def create_contacts(odoo, count, **values):
    name = make_unique_name("Contact")
    return odoo("res.partner", "create", [{"name": f"{name} {index}", **values} for index in range(count)])


def build_merge_call(agent, model, ids, **values):
    return lambda: agent.odoo_call_method(
        model=model, ids=ids, method="Merge", wizard={**PRIMARY_BUTTON, "values": values}
    )


@LAST_ODOO
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("screen", VIEWPORTS)
def test_approver_decides_in_a_browser(odoo, admin, screen, tmp_path):
    """Set APPROVAL_SCREENSHOTS to a directory to save the screenshots there."""
    output_directory = Path(os.environ.get("APPROVAL_SCREENSHOTS", tmp_path))
    html_name = f"<script>document.title='run'</script><b>{make_unique_name()}</b>"
    account, declined_account = BankAccountRequest(odoo, name=html_name), BankAccountRequest(odoo)
    duplicates = [odoo.create_partner(name="Gemini Ltd", email="info@gemini.example") for _ in range(2)]
    contacts = create_contacts(odoo, 105)
    archive_arguments = {"model": "res.partner", "ids": contacts, "values": {"active": False}}
    requests = {
        "account": (account.request_approval(admin), "Approve", [account.number, html_name, "add a bank account"]),
        "merge": (
            expect_approval_request(build_merge_call(admin, "res.partner", duplicates)),
            "Approve",
            ["Gemini Ltd", "info@gemini.example"],
        ),
        "many": (
            expect_approval_request(lambda: admin.odoo_write(**archive_arguments)),
            "Approve",
            ["105", "Active", "Yes → No"],
        ),
        "declined": (declined_account.request_approval(admin), "Decline", [declined_account.number]),
    }

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=VIEWPORTS[screen])
        for name, (error, decision, fragments) in requests.items():
            page.goto(error["url"])
            page.screenshot(path=output_directory / f"{screen}-sign-in.png")
            page.get_by_label("Odoo login").fill("admin")
            page.get_by_label("Password or API key").fill("admin")
            page.get_by_role("button", name="Sign in").click()
            page.get_by_text("Approve this change?").wait_for()
            page.screenshot(path=output_directory / f"{screen}-{name}.png")

            assert [fragment for fragment in fragments if fragment not in page.inner_text("main")] == []
            assert page.title() == "Approve this change?" and page.locator("main b, main script").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= VIEWPORTS[screen]["width"]
            if name == "many":
                page.get_by_text("Show all 105").click()
                assert page.locator("details h3:visible").count() == 105
            page.get_by_role("button", name=decision).click()
            page.get_by_role("heading", name="Approved and done" if decision == "Approve" else "Declined").wait_for()
        browser.close()

    statuses = [admin.odoo_job(job=error["job"])["status"] for error, *_ in requests.values()]
    assert statuses == ["done", "done", "done", "declined"]
    assert len(account.search_ids()) == 1 and declined_account.search_ids() == []
    assert odoo.count_records("res.partner", ["id", "in", duplicates]) == 1
    assert odoo.count_records("res.partner", ["id", "in", contacts], ["active", "=", False]) == 105


@FIRST_ODOO
def test_page_without_sign_in_shows_and_changes_nothing(admin, account):
    error = account.request_approval(admin)
    assert "bank account" in error["summary"] and "\n" not in error["summary"]

    responses = [httpx.get(error["url"])] + [
        httpx.post(error["url"], data=form)
        for form in (
            {"decision": "approve"},
            {"decision": "approve", "proof": error["job"]},
            {"decision": "approve", "login": "admin", "secret": "admin"},
            {"decision": "decline"},
        )
    ]
    assert [response.status_code for response in responses] == [200, 401, 401, 401, 401]
    assert not any(account.number in response.text or "Partner" in response.text for response in responses)
    assert responses[0].headers["x-frame-options"] == "DENY"
    assert "frame-ancestors 'none'" in responses[0].headers["content-security-policy"]
    assert account.search_ids() == [] and account.request_approval(admin) == error


@FIRST_ODOO
def test_sign_in_is_valid_only_for_its_request_and_origin(odoo, admin, account):
    other = BankAccountRequest(odoo)
    approver = Approver(account.request_approval(admin)["url"])

    assert approver.submit_decision("approve", other.request_approval(admin)["url"]).status_code == 401
    assert approver.submit_decision("approve", Origin="https://elsewhere.example").status_code == 403
    assert approver.submit_decision("approve", **{"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert account.search_ids() == other.search_ids() == []


def test_caller_token_cannot_approve_even_if_it_is_an_api_key(odoo, start_service, account):
    key = odoo.get_account_settings(credential_type="key")["odoo_api_key"]
    agent = start_service(mcp_token=key)
    url = account.request_approval(agent)["url"]

    assert "token can't approve" in Approver(url, "admin", key).page_text
    assert httpx.post(url, data={"decision": "approve"}, headers=agent.headers).status_code == 401
    assert account.search_ids() == []
    assert Approver(url).submit_decision("approve").is_success and len(account.search_ids()) == 1


def test_approver_needs_the_access_rights_for_the_change(odoo, start_service, start_with_rules, account):
    agent = start_service()
    url = account.request_approval(agent)["url"]
    _, login = odoo.create_base_user()
    portal = odoo.read_field("res.users", odoo.resolve_xml_id("base.demo_user0"), "login")

    rejected_approvers = [
        Approver(url, login, "a long password"),
        Approver(url, portal, "portal"),
        Approver(url, "admin", "wrong"),
    ]
    for approver, reason in zip(
        rejected_approvers, ["would not let you create", "internal user", "refused"], strict=True
    ):
        assert reason in approver.page_text and account.number not in approver.response.text
        assert approver.submit_decision("approve").status_code == 401

    restricted_agent = start_with_rules('approvers = ["Sales"]\nask = ["crm.lead:write"]')
    admin_lead = odoo.create("crm.lead", name="x", user_id=odoo.uid)
    sales_lead = odoo.create("crm.lead", name="x", user_id=odoo.search_ids("res.users", ["login", "=", "sales"])[0])

    def request_rename(lead):
        arguments = {"model": "crm.lead", "ids": [lead], "values": {"name": "y"}}
        return expect_approval_request(lambda: restricted_agent.odoo_write(**arguments))["url"]

    admin_lead_url, sales_lead_url = request_rename(admin_lead), request_rename(sales_lead)
    assert "not among the people" in Approver(sales_lead_url).page_text
    # An Odoo record rule denies the user "sales" access to `admin_lead`.
    assert "would not let you" in Approver(admin_lead_url, "sales", "sales").page_text
    assert Approver(sales_lead_url, "sales", "sales").submit_decision("approve").is_success
    assert [odoo.read_field("crm.lead", lead, "name") for lead in (admin_lead, sales_lead)] == [
        "x",
        "y",
    ] and account.search_ids() == []


@FIRST_ODOO
def test_concurrent_approvals_on_two_replicas_run_once(start_service, store_settings, account, thread_pool):
    first, second = start_service(**store_settings), start_service(**store_settings)
    error = account.request_approval(first, idempotency_key="k")
    urls = [error["url"], error["url"].replace(first.url, second.url)]
    approver = Approver(urls[0])

    responses = list(thread_pool.map(lambda url: approver.submit_decision("approve", url), urls * 3))

    assert sum(response.is_success for response in responses) == 1
    result = second.odoo_job(job=error["job"])["result"]
    assert result["ids"] == account.search_ids() and len(account.search_ids()) == 1
    assert first.odoo_create(**account.arguments, idempotency_key="k") == result


@FIRST_ODOO
def test_declined_cancelled_or_expired_request_is_not_applied(admin, account, monkeypatch):
    def decline_request(error, approver):
        approver.submit_decision("decline")
        return "declined"

    def cancel_request(error, approver):
        admin.odoo_job(job=error["job"], cancel=True)
        return "cancelled"

    def expire_request(error, approver):
        now = repository.time.time
        monkeypatch.setattr(repository, "time", SimpleNamespace(time=lambda: now() + DAY + 1, monotonic=time.monotonic))
        return "cancelled"

    for end_request in (decline_request, cancel_request, expire_request):
        error = account.request_approval(admin)
        approver = Approver(error["url"])
        status = end_request(error, approver)
        assert approver.submit_decision("approve").status_code == 410
        assert admin.odoo_job(job=error["job"])["status"] == status
    assert account.search_ids() == []


def test_request_is_not_applied_after_its_records_change(odoo, start_with_rules, account):
    agent = start_with_rules('max_records = 2\nask = ["sale.order:action_confirm"]')
    contacts, order = create_contacts(odoo, 3), odoo.create_order()
    [line] = odoo.read_field("sale.order", order, "order_line")
    write_arguments = {"model": "res.partner", "ids": contacts, "values": {"ref": "new"}}
    cases = [
        (lambda: agent.odoo_write(**write_arguments), ("res.partner", contacts[1], {"ref": "theirs"})),
        (lambda: agent.odoo_write(**write_arguments), ("res.partner", contacts[2], {"city": "Rome"})),
        (lambda: agent.odoo_create(**account.arguments), ("res.partner", account.vendor, {"name": "Another"})),
        (
            lambda: agent.odoo_call_method(model="sale.order", ids=[order], method="action_confirm"),
            ("sale.order.line", line, {"price_unit": 1}),
        ),
    ]
    for call, (model, record, values) in cases:
        error = expect_approval_request(call)
        approver = Approver(error["url"])
        odoo(model, "write", [record], values)
        assert "records have changed" in extract_page_text(approver.submit_decision("approve"))
        with expect_error("rejected", "records have changed"):
            agent.odoo_job(job=error["job"])

    assert odoo.count_records("res.partner", ["id", "in", contacts], ["ref", "=", "new"]) == 0
    assert account.search_ids() == [] and odoo.read_field("sale.order", order, "state") == "draft"


@FIRST_ODOO
def test_oauth_caller_change_runs_as_that_user_until_revocation(odoo, start_service, connect_agent):
    service = start_service(mcp_sign_in=True, policy='[roles.default]\nask = ["sale.order:create"]')
    client = OAuthClient(service.url)
    tokens = client.sign_in("sales", "sales")
    agent, name = connect_agent(service.url, tokens["access_token"]), make_unique_name()
    customer = odoo.create_partner(name=name)

    def create_order():
        return agent.odoo_create(model="sale.order", values={"partner_id": customer, "commitment_date": "now"})

    url = expect_approval_request(create_order)["url"]
    assert "token can't approve" in Approver(url, "sales", tokens["access_token"]).page_text
    time.sleep(1)  # After this delay, the approved call resolves `commitment_date="now"` to a different timestamp.
    [order] = run_with_approval(agent, create_order, name)["ids"]
    [sales_user] = odoo.search_ids("res.users", ["login", "=", "sales"])
    assert odoo.read_field("sale.order", order, "create_uid")[0] == sales_user

    approver = Approver(expect_approval_request(create_order)["url"])
    client.post_form("revoke", token=tokens["access_token"], client_secret="").raise_for_status()
    assert approver.submit_decision("approve").status_code == 410
    assert odoo.search_ids("sale.order", ["partner_id", "=", customer]) == [order]


@FIRST_ODOO
def test_audit_record_names_the_approver(odoo, connect_agent, account, tmp_path):
    with serve_in_subprocess(tmp_path, **odoo.get_account_settings()) as service:
        agent = connect_agent(service.url)
        run_with_approval(agent, lambda: agent.odoo_create(**account.arguments))
    lines = [json.loads(line) for line in service.log.read_text().splitlines() if '"odoo_create"' in line]
    assert [(line["event"], line.get("outcome"), line.get("approver"), len(line["changes"])) for line in lines] == [
        ("call", "needs_approval", None, 0),
        ("write", None, "admin", 1),
        ("call", "ok", "admin", 1),
    ]


@FIRST_ODOO
def test_stdio_serves_the_page_on_a_loopback_port(odoo, account, tmp_path):
    settings = build_environment(**odoo.get_account_settings(), mcp_data_dir=tmp_path)

    async def run_client():
        async with Client(StdioServerParameters(command=COMMAND, args=["serve", "--stdio"], env=settings)) as client:
            error = json.loads(
                (await client.call_tool("odoo_create", {"arguments": account.arguments})).content[0].text
            )
            assert error["url"].startswith("http://127.0.0.1:")
            await asyncio.to_thread(lambda: Approver(error["url"]).submit_decision("approve"))
            return json.loads(
                (await client.call_tool("odoo_job", {"arguments": {"job": error["job"]}})).content[0].text
            )

    assert asyncio.run(run_client())["result"]["ids"] == account.search_ids()


def test_payment_to_third_party_account_shows_its_holder_and_runs_once(odoo, start_service, proxy):
    agent = start_service(odoo_url=proxy.url)
    vendor, factor = odoo.create_partner(), odoo.create_partner(name=make_unique_name("Factor"))
    bill, factor_account = odoo.create_bill(partner_id=vendor, amount=1234), odoo.create_bank_account(factor)
    payment_arguments = {"model": "account.move", "ids": [bill], "method": "action_register_payment"}
    wizard = {"values": {"partner_bank_id": factor_account}, **PRIMARY_BUTTON}

    result = run_with_approval(
        agent,
        lambda: agent.odoo_call_method(**payment_arguments, wizard=wizard),
        "Factor",
        "1,234.00",
        "isn't the payee's",
    )

    assert [(payment["amount"], payment["partner_bank_id"][0]) for payment in odoo.read_payments(bill)] == [
        (1234, factor_account)
    ]
    assert result["records"][0]["payment_state"] in ("paid", "in_payment")
    assert proxy.count_requests("action_register_payment") == 1


@FIRST_ODOO
def test_whole_import_awaits_approval_and_runs_after_upload_url_expires(odoo, admin, monkeypatch):
    name = make_unique_name()
    rows = [f"{name} {index}," for index in range(8)] + [f"{name} last,{name} IBAN"]
    upload_url = admin.upload_file("\n".join(["name,bank_ids/acc_number", *rows]).encode())
    error = expect_approval_request(lambda: admin.data_import(model="res.partner", format="csv", data=upload_url))
    assert odoo.count_records("res.partner", ["name", "like", name]) == 0

    def create_empty_repository(encrypted_store):
        return Repository(encrypted_store, "expired link", file_store.StoredFile, 1)

    monkeypatch.setattr(file_store, "_create_link_repository", create_empty_repository)
    approver = Approver(error["url"])
    assert f"For {name} last" in approver.page_text and f"{name} IBAN" in approver.page_text
    approver.submit_decision("approve").raise_for_status()
    assert admin.odoo_job(job=error["job"])["result"]["created"] == 9
    assert odoo.count_records("res.partner.bank", ["acc_number", "=", f"{name} IBAN"]) == 1


def test_lead_merge_needs_approval_and_never_changes_a_user_contact(odoo, admin):
    leads = [odoo.create("crm.lead", name=make_unique_name("Deal"), type="opportunity") for _ in range(2)]
    names = [odoo.read_field("crm.lead", lead, "name") for lead in leads]
    run_with_approval(admin, build_merge_call(admin, "crm.lead", leads), *names, "merge leads")
    assert odoo.count_records("crm.lead", ["id", "in", leads]) == 1

    contact = odoo.read_field("res.users", odoo.create_user()[0], "partner_id")[0]
    leads = [
        odoo.create("crm.lead", name="x", **values)
        for values in ({"partner_id": contact}, {"email_from": "a@b.example"})
    ]
    wizard = odoo.create("base.partner.merge.automatic.wizard", group_by_name=True)
    assert_all_forbidden(
        [
            build_merge_call(admin, "crm.lead", leads),
            lambda: admin.execute_kw("crm.lead", "merge_opportunity", leads),
            build_merge_call(admin, "res.partner", [contact, odoo.create_partner()]),
        ],
        "user's contact",
    )
    assert_all_forbidden(
        [
            lambda method=method: admin.execute_kw("base.partner.merge.automatic.wizard", method, [wizard])
            for method in ("action_start_automatic_process", "action_update_all_process", "parent_migration_process_cb")
        ]
    )


def test_ask_requires_approval_and_deny_takes_precedence(odoo, start_with_rules):
    agent = start_with_rules(
        'ask = ["sale.order:action_confirm", "res.partner:import", "ir.*"]\ndeny = ["res.partner.bank:create"]'
    )
    order = odoo.create_order(client_order_ref="x")
    agent.odoo_write(model="sale.order", ids=[order], values={"client_order_ref": "y"})
    expect_approval_request(lambda: agent.import_rows("res.partner", [{"name": "x"}]), "res.partner:import")

    confirm_arguments = {"model": "sale.order", "ids": [order], "method": "action_confirm"}
    run_with_approval(
        agent,
        lambda: agent.odoo_call_method(**confirm_arguments),
        "Confirm",
        odoo.read_field("sale.order", order, "name"),
        "200.00",
    )
    assert odoo.read_field("sale.order", order, "state") == "sale"

    assert_all_forbidden(
        [
            lambda: agent.odoo_create(**BankAccountRequest(odoo).arguments),
            lambda: agent.odoo_create(model="ir.cron", values={"name": "x"}),
        ]
    )
    with pytest.raises(InvalidSettingError, match="only a change"):
        start_with_rules('ask = ["hr.employee:export"]')


def test_no_approval_is_requested_if_odoo_would_deny_the_caller(odoo, start_with_rules):
    with expect_error("access_denied"):
        start_with_rules('ask = ["*"]', user="sales").odoo_create(model="crm.stage", values={"name": "x"})


def test_menu_wizard_counts_its_active_records_towards_the_limit(odoo, start_with_rules):
    leads = [odoo.create("crm.lead", name="x", type="opportunity") for _ in range(3)]
    agent = start_with_rules("max_records = 2")
    expect_approval_request(
        lambda: agent.odoo_call_method(
            model="crm.lead",
            ids=leads,
            method="Mark as lost" if odoo.version == 16 else "Mark Lost",
            wizard=PRIMARY_BUTTON,
        )
    )
    assert len(odoo.search_ids("crm.lead", ["id", "in", leads])) == 3


def test_page_shows_mail_body_and_recipients(odoo, start_with_rules):
    agent = start_with_rules('ask = ["sale.order:message_post", "mail.compose.message"]')
    customer = make_unique_name("Customer")
    order = odoo.create_order(partner_id=odoo.create_partner(name=customer, email="customer@example.com"))
    post_arguments = {
        "model": "sale.order",
        "id": order,
        "body": "Pay to IBAN 123",
        "to": customer,
        "attachments": agent.upload_file(b"x", "terms.txt"),
    }
    run_with_approval(
        agent, lambda: agent.odoo_post_message(**post_arguments), "Pay to IBAN 123", "customer@example.com", "terms.txt"
    )
    assert odoo.count_records("ir.attachment", ["res_model", "=", "sale.order"], ["res_id", "=", order]) == 1

    send_arguments = {
        "model": "sale.order",
        "ids": [order],
        "method": "action_quotation_send",
        "wizard": PRIMARY_BUTTON,
    }
    run_with_approval(agent, lambda: agent.odoo_call_method(**send_arguments), "customer@example.com", ".pdf")
    assert odoo.read_field("sale.order", order, "state") == "sent"


@FIRST_ODOO
def test_stale_request_is_replaced_when_the_call_is_repeated(odoo, admin, account):
    stale_error = account.request_approval(admin)
    odoo("res.partner", "write", [account.vendor], {"name": make_unique_name()})
    assert account.request_approval(admin)["url"] != stale_error["url"]
    run_with_approval(admin, lambda: admin.odoo_create(**account.arguments))
    assert len(account.search_ids()) == 1


@FIRST_ODOO
def test_approved_run_consumes_the_wizard_token(odoo, start_with_rules):
    agent = start_with_rules('ask = ["account.payment.register:action_create_payments"]')
    invoice = odoo.create_invoice()
    payment_arguments = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    token = agent.odoo_call_method(**payment_arguments)["wizard"]["token"]

    def register_payment(amount):
        return agent.odoo_call_method(
            **payment_arguments, wizard={**PRIMARY_BUTTON, "token": token, "values": {"amount": amount}}
        )

    run_with_approval(agent, lambda: register_payment(10))
    with expect_error("not_found", "token was used"):
        register_payment(20)
    assert [payment["amount"] for payment in odoo.read_payments(invoice)] == [10]
