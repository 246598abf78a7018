"""Results, errors and audit records report the actual outcome of a call, or report that the outcome is unknown."""

import json
import socketserver
import threading

import pytest

from tests.support.odoo import make_unique_name
from tests.support.proxy import build_rpc_error
from tests.support.scenarios import PRIMARY_BUTTON
from tests.support.service import assert_all_fail, expect_error, serve_in_subprocess, wait_until


@pytest.mark.parametrize("model", ["mail.message", "mail.activity", "ir.attachment"])
def test_paging_finds_every_record_if_odoo_filters_after_its_limit(odoo, sales, model):
    name, lead_model = make_unique_name(), odoo.search_ids("ir.model", ["model", "=", "crm.lead"])[0]
    readable_lead, unreadable_lead = (odoo.create("crm.lead", name="x", user_id=user) for user in (False, odoo.uid))
    field, values = {
        "mail.message": ("subject", {"model": "crm.lead", "message_type": "comment"}),
        "mail.activity": ("summary", {"res_model_id": lead_model, "user_id": odoo.uid}),
        "ir.attachment": ("name", {"res_model": "crm.lead"}),
    }[model]
    created_ids = odoo(
        model,
        "create",
        [{field: name, "res_id": unreadable_lead if index % 3 else readable_lead, **values} for index in range(30)],
    )
    domain = [[field, "=", name]]
    visible_ids = created_ids[::3]

    found_ids, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = sales.odoo_search_read(
            model=model, domain=domain, fields=["id"], order="id", limit=4, offset=page["next_offset"]
        )
        assert page["total"] == len(visible_ids)
        found_ids += [record["id"] for record in page["records"]]
    assert (
        found_ids == visible_ids
        and sales.execute_kw(model, "search", domain, order="id", offset=2, limit=3) == visible_ids[2:5]
    )
    if (odoo.version, model) == (16, "mail.message"):
        pytest.skip("Odoo 16 lets only an administrator group messages")
    assert sales.odoo_aggregate(model=model, domain=domain)["groups"][0]["count"] == len(visible_ids)


def test_message_export_is_complete(odoo, admin):
    domain = [["model", "in", ["sale.order", "account.move", "crm.lead"]]]
    result = admin.data_export(model="mail.message", domain=domain, fields=["subject"], format="csv")
    assert result["count"] == len(odoo.search_ids("mail.message", *domain)) > 0


def test_name_search_that_odoo_would_ignore_is_rejected(odoo, admin):
    if odoo.version < 17:
        pytest.skip("Odoo before 17 names these records by their ids")
    admin.odoo_call_method(
        model="account.move", ids=[odoo.create_invoice()], method="action_register_payment", wizard=PRIMARY_BUTTON
    )
    model = "account.partial.reconcile"
    calls = [
        lambda: admin.search_ids(model, [["display_name", "=", "nonsense"]]),
        lambda: admin.search_ids(model, [["display_name", "ilike", "nonsense"]]),
        lambda: admin.search_ids("account.move.line", [["matched_debit_ids", "ilike", "nonsense"]]),
        lambda: admin.execute_kw(model, "name_search", "nonsense"),
    ]
    assert_all_fail("invalid_input", calls, "by name")
    assert admin.search_ids("stock.quant", [["display_name", "ilike", "nonsense"]]) == []


class DisconnectingSmtpHandler(socketserver.StreamRequestHandler):
    """An SMTP server that closes the connection at the MAIL command."""

    def handle(self):
        self.wfile.write(b"220 test\r\n")
        while (line := self.rfile.readline()) and not line.upper().startswith(b"MAIL"):
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture
def failing_mail_server(odoo):
    with socketserver.TCPServer(("127.0.0.1", 0), DisconnectingSmtpHandler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        server = odoo.create("ir.mail_server", name="x", smtp_host="127.0.0.1", smtp_port=listener.server_address[1])
        yield
        odoo("ir.mail_server", "write", [server], {"active": False})
        listener.shutdown()


def test_failure_after_commit_is_an_unknown_outcome(odoo, admin, failing_mail_server):
    lead, text = odoo.create("crm.lead", name="x"), make_unique_name()
    odoo("crm.lead", "message_subscribe", [lead], partner_ids=[odoo.create_partner(email="follower@example.com")])
    for _ in range(2):
        with expect_error("outcome_unknown"):
            admin.odoo_post_message(model="crm.lead", id=lead, body=text, notify=True, idempotency_key=text)
    assert odoo.count_records("mail.message", ["body", "like", text]) == 1


@pytest.mark.parametrize(
    "fault",
    [
        build_rpc_error("smtplib.SMTPServerDisconnected", "gone"),
        build_rpc_error("odoo.exceptions.UserError", "Mail failed", "Traceback\n  self.postcommit.run()\n"),
        build_rpc_error("builtins.ValueError", "with no traceback to tell when"),
    ],
    ids=["unknown", "after the commit", "no traceback"],
)
def test_exception_that_may_follow_commit_is_an_unknown_outcome(odoo, start_service, proxy, fault):
    proxy.inject_fault("write", fault)
    with expect_error("outcome_unknown", "may or may not"):
        start_service(odoo_url=proxy.url).odoo_write(
            model="res.partner", ids=[odoo.create_partner()], values={"city": "x"}
        )


def test_method_with_an_internal_type_error_is_not_sent_again(odoo, start_service, proxy):
    agent, lead = start_service(credential_type="key", odoo_url=proxy.url), odoo.create("crm.lead", name="x")
    error = {"name": "builtins.TypeError", "message": "f() got an unexpected keyword 'x'"}
    proxy.inject_fault(
        "action_set_won",
        odoo.select_by_version(19, (500, json.dumps(error | {"arguments": []}).encode()), build_rpc_error(**error)),
    )
    with expect_error("invalid_input"):
        agent.execute_kw("crm.lead", "action_set_won", [lead])
    assert proxy.count_requests("action_set_won") == 1


def test_error_lists_earlier_commits(odoo, start_service, proxy):
    agent, transfer = start_service(odoo_url=proxy.url), odoo.create_partial_transfer()
    proxy.inject_fault("onchange", "bad_gateway", times=3)
    with expect_error("odoo_unavailable", "already run") as error:
        agent.odoo_call_method(model="stock.picking", ids=[transfer], method="button_validate", wizard=PRIMARY_BUTTON)
    assert error["committed"] == [{"model": "stock.picking", "action": "button_validate", "ids": str(transfer)}]


def test_audit_record_lists_every_record_and_the_button(odoo, proxy, connect_agent, tmp_path):
    name = make_unique_name()
    order = odoo.create_order((), order_line=[[0, 0, {"product_id": odoo.create_product(invoice_policy="order")}]])
    odoo("sale.order", "action_confirm", [order])

    def build_import_arguments(prefix, count):
        return {
            "model": "crm.tag",
            "format": "csv",
            "data": "\n".join(["name", *(f"{name} {prefix}{index}" for index in range(count))]),
        }

    with serve_in_subprocess(tmp_path, **odoo.get_account_settings() | {"odoo_url": proxy.url}) as process:
        agent = connect_agent(process.url)
        created_ids = agent.odoo_create(model="crm.tag", records=[{"name": f"{name} {index}"} for index in range(400)])[
            "ids"
        ]
        agent.data_import(**build_import_arguments("i", 60))
        agent.odoo_call_method(model="sale.order", ids=[order], method="create invoice", wizard=PRIMARY_BUTTON)
        proxy.inject_fault("create", None)
        proxy.inject_fault("create", "drop")
        with expect_error("outcome_unknown"):
            agent.data_import(**build_import_arguments("c", 1001))
        wait_until(lambda: process.log.read_text().count('"event": "call"') == 4)
    lines = map(json.loads, process.log.read_text().splitlines())
    create_entry, import_entry, button_entry, failed_import_entry = (line for line in lines if line["event"] == "call")
    last_id = created_ids[-1]
    assert create_entry["ids"] == created_ids[:100]
    assert create_entry["changes"] == [{"model": "crm.tag", "action": "create", "ids": f"{created_ids[0]}-{last_id}"}]
    assert import_entry["ids"] == odoo.search_ids("crm.tag", ["name", "like", f"{name} i"], order="id")
    [invoice] = odoo.read_field("sale.order", order, "invoice_ids")
    assert (button_entry["method"], button_entry["ids"]) == ("Create Invoice", [order])
    assert {"model": "account.move", "action": "create", "ids": str(invoice)} in button_entry["changes"]
    assert (failed_import_entry["outcome"], failed_import_entry["changes"][0]["ids"]) == (
        "outcome_unknown",
        f"{last_id + 61}-{last_id + 1060}",
    )


def test_transient_failure_is_not_reported_as_an_unknown_model(start_service, proxy):
    agent = start_service(odoo_url=proxy.url)
    proxy.inject_fault("fields_get", build_rpc_error("odoo.exceptions.UserError", "A module is being updated"))
    with expect_error("rejected", "being updated"):
        agent.odoo_search_read(model="crm.lead")
    assert agent.odoo_search_read(model="crm.lead")["records"]


def test_exists_returns_the_existing_ids(odoo, get_agent, credential_type):
    archived = odoo.create_partner(active=False)
    assert get_agent("sales", credential_type).execute_kw("res.partner", "exists", [archived, 99999999, 1]) == [
        archived,
        1,
    ]


def test_abstract_models_are_not_listed(odoo, admin):
    if odoo.version < 16:
        pytest.skip("Odoo 14 doesn't report which models are abstract")
    listed_models = {
        name
        for search_term in ("calendar", "mixin", "warranty")
        for name in admin.odoo_list_models(search=search_term)["models"]
    }
    assert (
        "calendar.event" in listed_models
        and not {"calendar.alarm_manager", "publisher_warranty.contract"} & listed_models
    )
