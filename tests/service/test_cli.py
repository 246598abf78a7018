"""The command line: invalid settings, invalid policy files and the `token` command."""

import pytest

from app.settings import Settings
from tests.support.service import find_free_port

ACCOUNT_SETTINGS = {"odoo_url": "http://127.0.0.1:9", "odoo_user": "a", "odoo_password": "hunter2"}


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({"odoo_url": ""}, "ODOO_URL: is not set"),
        ({"odoo_url": "odoo.example.com"}, "ODOO_URL: write a full address"),
        ({"odoo_url": "https://a:hunter2@example.com"}, "leave the user and password out"),
        ({"odoo_password": ""}, "ODOO_PASSWORD or ODOO_API_KEY"),
        ({"odoo_password_file": "missing"}, "ODOO_PASSWORD_FILE"),
        ({"mcp_port": "http"}, "MCP_PORT"),
        ({"mcp_rate_limit": "fast"}, "600/minute"),
        ({"mcp_host": "0.0.0.0"}, "MCP_TOKEN"),
        ({"mcp_public_url": "https://mcp.example.com"}, "MCP_TOKEN"),
        ({"mcp_sign_in": True, "mcp_host": "0.0.0.0"}, "MCP_PUBLIC_URL"),
        ({"mcp_redis_url": "redis://127.0.0.1:9"}, "MCP_SECRET_KEY"),
        ({"mcp_secret_key": "hunter2"}, "MCP_SECRET_KEY"),
        ({"mcp_policy_file": "missing.toml"}, "MCP_POLICY_FILE"),
        ({}, "ODOO_URL"),
    ],
)
def test_invalid_setting_exits_with_one_line_message(get_exit_message, settings, expected_text):
    assert expected_text in get_exit_message("check", **ACCOUNT_SETTINGS | settings)


@pytest.mark.parametrize(
    ("policy", "expected_text"),
    [
        ("[roles.a]\nreadonly = true", "roles.a.readonly"),
        ('[roles.a]\nhidden_fields = ["email"]', "hidden_fields"),
        ('[users]\nann = "boss"', "no role 'boss'"),
        ("version = 2", "version"),
        ("[roles", "MCP_POLICY_FILE"),
    ],
)
def test_invalid_policy_file_exits_with_its_location(get_exit_message, tmp_path, policy, expected_text):
    (tmp_path / "policy.toml").write_text(policy)
    assert expected_text in get_exit_message("check", **ACCOUNT_SETTINGS, mcp_policy_file="policy.toml")


def test_serve_rejects_non_loopback_host_without_authentication(run_command):
    process = run_command("serve", **ACCOUNT_SETTINGS, mcp_host="0.0.0.0", mcp_port=find_free_port())
    assert (process.returncode, process.stderr.count("\n")) == (1, 1) and "MCP_TOKEN" in process.stderr


@pytest.mark.parametrize(
    ("browser_url", "base_url", "database"),
    [
        ("https://x.odoo.com/odoo/sales/7?debug=1", "https://x.odoo.com", None),
        ("http://x:8069/web?db=books#id=7&model=sale.order", "http://x:8069", "books"),
        ("https://x/it_IT/web/login", "https://x", None),
        ("https://x/erp/", "https://x/erp", None),
    ],
)
def test_browser_url_is_normalized_to_base_url_and_database(browser_url, base_url, database):
    settings = Settings(_env_file=None, **ACCOUNT_SETTINGS | {"odoo_url": browser_url})
    assert (settings.odoo_url, settings.odoo_db) == (base_url, database)


def test_named_token_is_stored_hashed_and_has_its_role(
    run_command, get_exit_message, start_offline_service, connect_agent, tmp_path
):
    policy = tmp_path / "tokens.toml"
    token = run_command(
        "token", "n8n", "--role", "read_only", **ACCOUNT_SETTINGS, mcp_policy_file=policy
    ).stdout.strip()
    assert token not in policy.read_text()
    url = start_offline_service(mcp_policy_file=policy).url
    assert all(
        tool["annotations"]["readOnlyHint"] for tool in connect_agent(url, token).send_request("tools/list")["tools"]
    )
    assert connect_agent(url).http.post("/mcp").status_code == 401
    assert "There is a token named n8n" in get_exit_message("token", "n8n", **ACCOUNT_SETTINGS, mcp_policy_file=policy)
    assert "no role" in get_exit_message("token", "other", "--role", "boss", **ACCOUNT_SETTINGS, mcp_policy_file=policy)
