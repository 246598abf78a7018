"""With MCP_ACCEPT_ODOO_KEYS, a bearer token of the form LOGIN:KEY authenticates as the Odoo user LOGIN."""

import secrets
import sqlite3
from contextlib import closing

import pytest

from app.storage import EncryptedStore
from tests.support.approvals import Approver, expect_approval_request, extract_page_text
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error, serve_in_subprocess


@pytest.fixture
def settings(odoo):
    return {"odoo_url": odoo.url, "odoo_db": odoo.database, "mcp_accept_odoo_keys": True}


def build_bearer_token(odoo, user):
    return f"{user}:{odoo.get_account_settings(user, 'key')['odoo_api_key']}"


def get_upload_status(agent):
    return agent.http.post("/files", content=b"x").status_code


def test_key_authenticates_as_its_user_with_that_users_role(odoo, start_custom_service, settings, connect_agent):
    url = start_custom_service(policy='[users]\nadmin = "read_only"', **settings).url
    sales, admin = (connect_agent(url, build_bearer_token(odoo, user)) for user in ("sales", "admin"))
    [lead] = sales.odoo_create(model="crm.lead", values={"name": make_unique_name()})["ids"]
    assert [odoo.read_field("crm.lead", lead, "create_uid")[0]] == odoo.search_ids("res.users", ["login", "=", "sales"])
    with expect_error("forbidden"):
        admin.odoo_create(model="crm.lead", values={"name": make_unique_name()})
    assert sales.http.get("/metrics").status_code == 403 and get_upload_status(connect_agent(url)) == 401


def test_key_authentication_is_disabled_by_default(odoo, start_service, connect_agent):
    assert get_upload_status(connect_agent(start_service(mcp_token="t").url, build_bearer_token(odoo, "sales"))) == 401


def test_password_is_rejected_and_failed_attempts_are_rate_limited(
    odoo, start_custom_service, settings, proxy, connect_agent
):
    url, key_shaped_password = start_custom_service(**settings | {"odoo_url": proxy.url}).url, secrets.token_hex(20)
    assert get_upload_status(connect_agent(url, "sales:sales")) == 401 and proxy.requests == []
    assert (
        get_upload_status(connect_agent(url, f"{odoo.create_user(key_shaped_password)[1]}:{key_shaped_password}"))
        == 401
    )
    assert get_upload_status(connect_agent(url, build_bearer_token(odoo, "sales").replace("sales:", "admin:"))) == 401
    assert get_upload_status(connect_agent(url, build_bearer_token(odoo, "admin"))) == 200
    assert [get_upload_status(connect_agent(url, f"sales:{secrets.token_hex(20)}")) for _ in range(6)] == [401] * 4 + [
        429
    ] * 2
    odoo.sign_in()  # Resets Odoo 14's count of failed logins, which would otherwise affect later tests.


def test_archived_user_is_rejected(odoo, start_custom_service, settings, connect_agent):
    agent = connect_agent(start_custom_service(**settings).url, build_bearer_token(odoo, "sales"))
    assert agent.odoo_whoami()["user"]["login"] == "sales"
    with odoo.override_values("res.users", *odoo.search_ids("res.users", ["login", "=", "sales"]), active=False):
        with expect_error("access_denied", "API key"):
            agent.odoo_whoami()
        assert get_upload_status(agent) == 401
    assert agent.odoo_whoami()["user"]["login"] == "sales"


def test_approved_change_runs_on_next_request_and_key_is_never_stored(odoo, settings, connect_agent, tmp_path):
    token, account = (
        build_bearer_token(odoo, "admin"),
        {"partner_id": odoo.create_partner(), "acc_number": make_unique_name("No")},
    )
    key = token.partition(":")[2]

    def count_bank_accounts():
        return odoo.count_records("res.partner.bank", ["partner_id", "=", account["partner_id"]])

    with serve_in_subprocess(tmp_path, **settings, mcp_log_level="debug") as process:
        agent = connect_agent(process.url, token)
        approval_request = expect_approval_request(lambda: agent.odoo_create(model="res.partner.bank", values=account))
        assert Approver(approval_request["url"], "admin", key).response.status_code == 403
        approver = Approver(approval_request["url"])
        assert (
            "agent next asks" in extract_page_text(approver.submit_decision("approve")) and count_bank_accounts() == 0
        )
        assert approver.submit_decision("decline").status_code == 410
        assert [agent.odoo_job(job=approval_request["job"])["status"] for _ in range(2)] == [
            "done"
        ] * 2 and count_bank_accounts() == 1
    assert '"approver": "admin"' in process.log.read_text()
    assert all(key not in text for text in read_persisted_texts(tmp_path))


def read_persisted_texts(directory):
    """Return the decrypted store entries and the log files in `directory`."""
    cipher = EncryptedStore(None, (directory / "data/secret.key").read_text()).cipher
    with closing(sqlite3.connect(directory / "data/state.sqlite")) as database:
        encrypted_values = [
            value for (value,) in database.execute("SELECT value FROM entries UNION SELECT value FROM lists")
        ]
    decrypted_values = [cipher.decrypt(value[1:]).decode() for value in encrypted_values if value]
    assert any("res.partner.bank" in text for text in decrypted_values)
    return [*decrypted_values, *(log.read_text() for log in directory.glob("*.log"))]
