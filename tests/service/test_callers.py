"""How callers are identified, and kept apart from each other."""

import asyncio
from hashlib import sha256

import httpx

from app.service import Service
from app.settings import Settings
from tests.support.fake_odoo.schema import TAG
from tests.support.service import AgentClient, expect_error

NAMED_TOKEN_POLICY = f'[tokens.other]\nsha256 = "{sha256(b"other-token").hexdigest()}"'
PING_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_stdio_client_is_the_service_caller_even_if_a_token_is_set(tmp_path):
    account = {"odoo_url": "http://odoo.invalid", "odoo_api_key": "key"}
    service = Service(Settings(_env_file=None, **account, mcp_token="token", mcp_data_dir=tmp_path), stdio=True)

    assert service.local_caller.name == "service"
    asyncio.run(service.encrypted_store.backend.close())


def test_foreign_origin_is_rejected_even_with_a_valid_token(start_agent):
    agent = start_agent(mcp_token="token")

    assert agent.http.post("/mcp", json=PING_REQUEST, headers={"Origin": "https://other.example"}).status_code == 403


def test_callers_with_the_same_odoo_user_share_no_job_or_undo(start_agent, transport):
    agent = start_agent(NAMED_TOKEN_POLICY, mcp_token="token")
    other_agent = AgentClient(agent.url, "other-token", transport=transport)
    result = agent.odoo_create(model=TAG, values={"name": "Gold"}, idempotency_key="k")

    with expect_error("not_found"):
        other_agent.odoo_job(job="k")
    with expect_error("not_found"):
        other_agent.odoo_undo(change=result["change"])
    assert agent.odoo_job(job="k")["result"] == result


def test_sse_session_accepts_messages_only_from_its_caller(start_offline_service, connect_agent):
    agent = start_offline_service(policy=NAMED_TOKEN_POLICY, mcp_token="token")

    with agent.http.stream("GET", "/sse") as stream:
        lines = stream.iter_lines()  # The stream closes if this iterator is garbage collected.
        path = next(line for line in lines if line.startswith("data: ")).removeprefix("data: ")
        assert connect_agent(agent.url, "other-token").http.post(path, json=PING_REQUEST).is_client_error
        assert agent.http.post(path, json=PING_REQUEST).status_code == httpx.codes.ACCEPTED


def test_service_account_signs_in_after_each_failed_sign_in(start_agent, transport, fake_odoo):
    agent = AgentClient(start_agent(mcp_accept_odoo_keys=True).url, f"ann:{'0' * 40}", transport=transport)

    for _ in range(2):
        fake_odoo.calls.clear()
        assert agent.http.post("/mcp", json=PING_REQUEST).status_code == 401
        assert ("admin", "context_get") in {(call.login, call.method) for call in fake_odoo.calls}


def test_key_that_is_deleted_in_odoo_is_rejected(start_agent, transport, fake_odoo):
    user = fake_odoo.create_user("ann")
    agent = AgentClient(start_agent(mcp_accept_odoo_keys=True).url, f"ann:{user.api_key}", transport=transport)
    assert agent.search_ids(TAG, []) == []

    del fake_odoo._users[user.api_key]

    with expect_error("access_denied"):
        agent.search_ids(TAG, [])
    assert agent.http.post("/mcp", json=PING_REQUEST).status_code == 401
