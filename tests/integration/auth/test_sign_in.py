"""OAuth sign-in, after which calls run as the user's own Odoo account."""

import asyncio
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import httpx2
import mcp
import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from playwright.async_api import async_playwright

from tests.conftest import LAST_ODOO
from tests.support.oauth import REDIRECT_URI, MemoryTokenStorage, OAuthClient, parse_query
from tests.support.odoo import make_unique_name
from tests.support.proxy import build_rpc_result
from tests.support.service import expect_error, find_free_port, serve_in_subprocess, serve_in_thread

pytestmark = LAST_ODOO

PASSWORD = "a long password"


@pytest.fixture
def oauth_client(start_service):
    return OAuthClient(start_service(mcp_sign_in=True).url)


@pytest.fixture
def connect_with_tokens(connect_agent):
    return lambda oauth_client, tokens: connect_agent(oauth_client.url, tokens["access_token"])


def get_mcp_status(oauth_client, tokens):
    return httpx.post(
        f"{oauth_client.url}/mcp", headers={"Authorization": f"Bearer {tokens['access_token']}"}
    ).status_code


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_official_client_signs_in_through_browser(oauth_client):
    callback_url = f"{oauth_client.url}/health"  # The callback only needs a URL that responds.
    callback_params = {}

    async def sign_in_with_browser(url):
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page(viewport={"width": 700, "height": 720})
            await page.goto(url)
            assert await page.inner_text("h1") == "Let <b>Desk</b> use Odoo as you?"
            assert await page.inner_text("strong") == oauth_client.url.removeprefix("http://")
            for secret in ("wrong", "sales"):
                if secret == "sales":
                    assert "refused" in await page.get_by_role("alert").inner_text()
                    await page.screenshot(path=os.environ.get("SIGN_IN_SCREENSHOT"))
                await page.get_by_label("Odoo login").fill("sales")
                await page.get_by_label("Password or API key").fill(secret)
                await page.get_by_text("Sign in and allow").click()
            await page.wait_for_url(f"{callback_url}?*")
            callback_params.update(parse_query(page.url))
            await browser.close()

    async def get_callback_result():
        return AuthorizationCodeResult(**callback_params)

    async def call_whoami():
        metadata = OAuthClientMetadata(client_name="<b>Desk</b>", redirect_uris=[callback_url])
        auth = OAuthClientProvider(
            f"{oauth_client.url}/mcp", metadata, MemoryTokenStorage(), sign_in_with_browser, get_callback_result
        )
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            mcp.Client(streamable_http_client(f"{oauth_client.url}/mcp", http_client=http)) as client,
        ):
            return json.loads((await client.call_tool("odoo_whoami", {"arguments": {}})).content[0].text)

    assert asyncio.run(call_whoami())["user"]["login"] == "sales"


def test_api_key_sign_in_records_its_user_as_creator(odoo, oauth_client, connect_with_tokens):
    agent = connect_with_tokens(oauth_client, oauth_client.sign_in("sales", odoo.env_values["SANDBOX_SALES_API_KEY"]))
    [lead] = agent.odoo_create(model="crm.lead", values={"name": make_unique_name()})["ids"]
    assert [odoo.read_field("crm.lead", lead, "create_uid")[0]] == odoo.search_ids("res.users", ["login", "=", "sales"])
    assert agent.http.get("/metrics").status_code == 403
    assert oauth_client.submit_login("admin", odoo.env_values["SANDBOX_SALES_API_KEY"]).status_code == 401


def test_grant_survives_restart_and_works_on_any_replica(odoo, store_settings, tmp_path, connect_agent):
    port = find_free_port()
    replica_settings = {
        "mcp_public_url": f"http://127.0.0.1:{port}",
        "mcp_sign_in": True,
        "mcp_data_dir": tmp_path / "data",
    }
    settings = {"odoo_url": odoo.url, "odoo_db": odoo.database, **replica_settings, **store_settings}
    with serve_in_thread(**settings, mcp_port=port) as url:
        oauth_client = OAuthClient(url)
        code = oauth_client.obtain_code("sales", "sales")
    with serve_in_thread(**settings) as oauth_client.url:
        tokens = oauth_client.exchange_code(code).json()
    with serve_in_thread(**settings) as oauth_client.url:
        for valid_tokens in (tokens, oauth_client.refresh_tokens(tokens).json()):
            assert (
                connect_agent(oauth_client.url, valid_tokens["access_token"]).odoo_whoami()["user"]["login"] == "sales"
            )
    with serve_in_thread(**settings | {"mcp_public_url": "https://other.example"}) as oauth_client.url:
        assert get_mcp_status(oauth_client, tokens) == 401


def test_invalid_oauth_requests_are_rejected(oauth_client):
    assert (
        parse_query(oauth_client.request_authorization(code_challenge=None).headers["location"])["error"]
        == "invalid_request"
    )
    assert (
        parse_query(oauth_client.request_authorization(resource="https://other.example/mcp").headers["location"])[
            "error"
        ]
        == "invalid_target"
    )
    assert oauth_client.request_authorization(redirect_uri="https://evil.example/").status_code == 400
    for uri in ("javascript:alert(1)", "http://evil.example/"):
        assert oauth_client.register(redirect_uris=[uri]).status_code == 400
    cancelled = httpx.post(oauth_client.request_authorization().headers["location"], data={"deny": ""})
    assert cancelled.headers["location"].startswith(REDIRECT_URI)
    assert parse_query(cancelled.headers["location"]) == {
        "error": "access_denied",
        "state": "s",
        "iss": f"{oauth_client.url}/",
    }

    code = oauth_client.obtain_code("sales", "sales")
    assert (
        oauth_client.exchange_code(code, verifier="w" * 50).is_client_error
        and OAuthClient(oauth_client.url).exchange_code(code).is_client_error
    )
    tokens = oauth_client.exchange_code(code).json()
    assert (
        get_mcp_status(oauth_client, tokens) != 401
        and get_mcp_status(oauth_client, {"access_token": tokens["refresh_token"]}) == 401
    )
    assert oauth_client.exchange_code(code).is_client_error and get_mcp_status(oauth_client, tokens) == 401


def test_refresh_token_reuse_revokes_grant_only_after_grace_period(oauth_client, monkeypatch):
    first_tokens = oauth_client.sign_in("sales", "sales")
    refreshed_tokens = [oauth_client.refresh_tokens(first_tokens).json() for _ in range(2)]
    assert len({tokens["refresh_token"] for tokens in (first_tokens, *refreshed_tokens)}) == 3
    assert all(get_mcp_status(oauth_client, tokens) != 401 for tokens in refreshed_tokens)
    later = time.time() + 61
    monkeypatch.setattr("app.auth.oauth.time", SimpleNamespace(time=lambda: later))
    assert oauth_client.refresh_tokens(refreshed_tokens[0]).is_success
    assert oauth_client.refresh_tokens(first_tokens).is_client_error and [
        get_mcp_status(oauth_client, tokens) for tokens in refreshed_tokens
    ] == [401, 401]


def test_token_revocation_revokes_grant(oauth_client):
    for token_type in ("access_token", "refresh_token"):
        tokens = oauth_client.sign_in("sales", "sales")
        assert oauth_client.post_form("revoke", token=tokens[token_type]).status_code == 200
        assert get_mcp_status(oauth_client, tokens) == 401 and oauth_client.refresh_tokens(tokens).is_client_error


def test_password_change_revokes_grant_but_outage_does_not(odoo, start_service, proxy, connect_with_tokens):
    user, login = odoo.create_user(PASSWORD)
    oauth_client = OAuthClient(start_service(mcp_sign_in=True, odoo_url=proxy.url).url)
    tokens = oauth_client.sign_in(login, PASSWORD)
    agent = connect_with_tokens(oauth_client, tokens)
    proxy.inject_fault("*", "bad_gateway", times=3)
    with expect_error("odoo_unavailable"):
        agent.odoo_whoami()
    assert agent.odoo_whoami()["user"]["id"] == user

    odoo("res.users", "write", [user], {"password": "another password"})
    with expect_error("access_denied", "Sign in again"):
        agent.odoo_whoami()
    assert get_mcp_status(oauth_client, tokens) == 401 and oauth_client.refresh_tokens(tokens).is_client_error


@pytest.mark.parametrize("has_service_account", [True, False])
def test_failed_sign_ins_do_not_lock_out_other_users(odoo, start_custom_service, proxy, has_service_account):
    account = odoo.get_account_settings() if has_service_account else {"odoo_db": odoo.database}
    oauth_client = OAuthClient(start_custom_service(**account | {"odoo_url": proxy.url, "mcp_sign_in": True}).url)
    statuses = [oauth_client.submit_login("admin", f"wrong {attempt}").status_code for attempt in range(10)]
    assert statuses == [401] * 4 + [429] * 6
    assert sum(b"wrong" in request.body for request in proxy.requests) == 4
    assert oauth_client.sign_in("sales", "sales") and oauth_client.sign_in("admin", "admin", address="203.0.113.2")


def test_concurrent_users_are_isolated(odoo, oauth_client, connect_with_tokens):
    agents = {
        login: connect_with_tokens(oauth_client, oauth_client.sign_in(login, login)) for login in ("admin", "sales")
    }
    admin_order, name = odoo.create_order(user_id=odoo.uid), make_unique_name()

    def collect_visible_data(login):
        agent = agents[login]
        return {
            "user": agent.odoo_whoami()["user"]["login"],
            "records": agent.search_ids("sale.order", [["id", "=", admin_order]]),
            "fields": sorted(agent.execute_kw("res.partner", "fields_get", [], ["type"])),
            "metadata": "credit" in agent.odoo_describe_model(model="res.partner", search="credit")["fields"],
            "replay": agent.odoo_create(model="crm.lead", values={"name": name}, idempotency_key="k")["ids"],
        }

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(collect_visible_data, ["admin", "sales"] * 8))
    admin, sales = results[:2]
    assert results == [admin, sales] * 8
    assert (admin["user"], admin["records"], sales["user"], sales["records"]) == ("admin", [admin_order], "sales", [])
    assert admin["fields"] != sales["fields"] and admin["replay"] != sales["replay"]
    assert admin["metadata"] == ("credit" in admin["fields"]) and sales["metadata"] == ("credit" in sales["fields"])


def test_secrets_and_values_do_not_leak_to_logs_errors_metrics_or_files(odoo, connect_agent, tmp_path):
    password, value = make_unique_name("password"), make_unique_name("value")
    service_token = make_unique_name("token").replace(" ", "")
    user, login = odoo.create_user(password)
    account = odoo.get_account_settings(credential_type="key")
    with serve_in_subprocess(tmp_path, **account, mcp_sign_in=True, mcp_token=service_token) as process:
        oauth_client = OAuthClient(process.url)
        response_texts = [oauth_client.submit_login(password, password + "!").text.replace(f'value="{password}"', "")]
        tokens = oauth_client.sign_in(login, password)
        agent = connect_agent(oauth_client.url, tokens["access_token"])
        [lead] = connect_agent(oauth_client.url, service_token).odoo_create(
            model="crm.lead", values={"name": value}, idempotency_key=value
        )["ids"]
        link = agent.upload_file(b"x")
        httpx.get(link).raise_for_status()
        with expect_error("invalid_input") as error:
            agent.odoo_search_read(model="res.partner", domain=[["id", "=", value]])
        response_texts += [
            str(error).replace(value, ""),
            connect_agent(oauth_client.url, service_token).http.get("/metrics").text,
        ]
    file_contents = [path.read_bytes().decode("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    secrets = [password, value, service_token, account["odoo_api_key"], link.rpartition("/")[2]]
    for secret in [*secrets, tokens["access_token"], tokens["refresh_token"]]:
        assert not any(secret in text for text in response_texts + file_contents), secret

    calls = [line for line in map(json.loads, process.log.read_text().splitlines()) if line["event"] == "call"]
    assert [(call["caller"], call["tool"], call["model"], call["ids"], call["outcome"]) for call in calls] == [
        ("stranger", "sign_in", None, [], "access_denied"),
        ("stranger", "sign_in", "res.users", [user], "ok"),
        ("service", "odoo_create", "crm.lead", [lead], "ok"),
        (f"user:{user}", "upload", None, [], "ok"),
        (f"user:{user}", "odoo_search_read", "res.partner", [], "invalid_input"),
    ]
    assert all(call["duration_ms"] > 0 and call["request_id"] for call in calls)
    assert 'mcp_calls_total{outcome="ok",tool="odoo_create"} 1.0' in response_texts[-1]


def test_access_token_expires_after_one_hour_and_grant_after_30_days(oauth_client, connect_agent, monkeypatch):
    first_tokens, second_tokens, now = (
        oauth_client.sign_in("sales", "sales"),
        oauth_client.sign_in("sales", "sales"),
        time.time(),
    )

    def get_status_after(hours):
        monkeypatch.setattr("app.storage.sqlite.time", SimpleNamespace(time=lambda: now + hours * 3600))
        return (
            connect_agent(oauth_client.url, first_tokens["access_token"]).http.post("/files", content=b"x").status_code
        )

    assert [get_status_after(0.9), get_status_after(1.1)] == [200, 401]
    get_status_after(29.9 * 24)
    assert oauth_client.refresh_tokens(first_tokens).status_code == 200
    get_status_after(30.1 * 24)
    assert oauth_client.refresh_tokens(second_tokens).json()["error"] == "invalid_grant"


@pytest.mark.parametrize(
    ("limit", "build_attempt"),
    [(12, lambda index: ("ann", f"203.0.113.{index}")), (30, lambda index: (f"user{index}", "203.0.113.1"))],
)
def test_failed_sign_ins_are_rate_limited_by_login_and_by_address(
    odoo, start_custom_service, proxy, limit, build_attempt
):
    oauth_client = OAuthClient(start_custom_service(odoo_url=proxy.url, odoo_db=odoo.database, mcp_sign_in=True).url)
    proxy.inject_fault("authenticate", build_rpc_result(False), times=99)
    statuses = [
        oauth_client.submit_login(login, "wrong", address).status_code
        for login, address in map(build_attempt, range(limit + 1))
    ]
    assert statuses == [401] * limit + [429] and proxy.count_requests("authenticate") == limit
