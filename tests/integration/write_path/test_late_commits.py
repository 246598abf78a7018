"""A write that Odoo commits after ODOO_TIMEOUT is not repeated, whichever call or URL retries it."""

import asyncio
from copy import copy

import pytest

from app.auth.tokens import get_service_credential
from app.odoo import OdooInstance
from app.odoo.fingerprint import fetch_database_fingerprint
from app.odoo.http_client import HttpClient
from app.settings import Settings
from tests.support.odoo import make_unique_name
from tests.support.scenarios import PRIMARY_BUTTON
from tests.support.service import assert_all_fail, expect_error

PAY_METHOD = "action_create_payments"


@pytest.fixture
def short_payment_timeout(monkeypatch):
    """Shorten ODOO_TIMEOUT for the payment only, so that a slow machine can't time out another request."""
    fetch_write_response = HttpClient._fetch_write_response

    async def fetch_with_short_timeout(client, request, *arguments):
        if PAY_METHOD in f"{request.url}{request.content}":
            client = copy(client)
            client._timeout = 0.1
        return await fetch_write_response(client, request, *arguments)

    monkeypatch.setattr(HttpClient, "_fetch_write_response", fetch_with_short_timeout)


@pytest.mark.usefixtures("short_payment_timeout")
def test_payment_that_times_out_is_not_made_twice(odoo, start_service, proxy):
    agent, other_agent, invoice = start_service(odoo_url=proxy.url), start_service(), odoo.create_invoice()
    arguments = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    token = other_agent.odoo_call_method(**arguments)["wizard"]["token"]
    context = {"active_model": "account.move", "active_ids": [invoice]}
    saved_wizard = odoo("account.payment.register", "create", {}, context=context)
    proxy.inject_fault(PAY_METHOD, "hang")

    with expect_error("outcome_unknown", "stay locked", "300 seconds"):
        agent.odoo_call_method(**arguments, wizard=PRIMARY_BUTTON, idempotency_key="first")
    assert odoo.read_field("account.move", invoice, "payment_state") == "not_paid"
    retries = [
        lambda: agent.odoo_call_method(**arguments, wizard=PRIMARY_BUTTON, idempotency_key="second"),
        lambda: other_agent.odoo_call_method(**arguments, wizard={"token": token, **PRIMARY_BUTTON}),
        lambda: other_agent.execute_kw("account.payment.register", PAY_METHOD, [saved_wizard]),
    ]
    assert_all_fail("rate_limited", retries, "may still commit")

    proxy.release_event.set()
    assert other_agent.odoo_job(job="first")["status"] == "done"
    with expect_error("rejected"):
        retries[0]()
    assert len(odoo.read_payments(invoice)) == 1


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_one_key_through_two_spellings_of_the_url_creates_one_record(odoo, start_service, user):
    url, name = odoo.get_account_settings()["odoo_url"], make_unique_name()
    agents = [start_service(user, odoo_url=spelling) for spelling in (url, url.replace("127.0.0.1", "localhost") + "/")]

    results = [agent.odoo_create(model="res.partner", values={"name": name}, idempotency_key="k") for agent in agents]

    assert [result["ids"] for result in results] == [odoo.search_ids("res.partner", ["name", "=", name])] * 2


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_every_user_can_fingerprint_the_database(odoo, user):
    settings = Settings(_env_file=None, **odoo.get_account_settings(user))

    async def fetch_fingerprint():
        instance = OdooInstance(settings)
        try:
            return await fetch_database_fingerprint(instance.create_connection(get_service_credential(settings)))
        finally:
            await instance.close()

    fingerprint = asyncio.run(fetch_fingerprint())
    [base_url], [uuid] = map(odoo.read_config_parameter, ("web.base.url", "database.uuid"))
    assert fingerprint.created_at and fingerprint.base_url == base_url["value"]
    assert fingerprint.uuid == (uuid["value"] if user == "admin" else "")
