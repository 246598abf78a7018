"""Signing in never changes `web.base.url`, which Odoo uses for links in emails to customers."""

import pytest

from tests.support.oauth import OAuthClient
from tests.support.service import expect_error

HTML_REPORT_ARGUMENTS = {"report_name": "sale.report_saleorder", "ids": [1], "format": "html"}


@pytest.fixture
def set_base_url(odoo, exit_stack):
    def set_base_url(base_url):
        [parameter] = odoo.read_config_parameter("web.base.url")
        exit_stack.enter_context(odoo.override_values("ir.config_parameter", parameter["id"], value=base_url))
        return odoo.read_config_parameter("web.base.url")

    return set_base_url


@pytest.mark.parametrize("base_url", ["https://erp.example.com", "http://erp.example.com:8069"])
def test_admin_sign_in_does_not_change_base_url(odoo, start_service, connect_agent, set_base_url, base_url):
    expected_parameter = set_base_url(base_url)
    agent = start_service()
    assert agent.odoo_whoami()["user"]["login"] == "admin"
    oauth_client = OAuthClient(start_service(mcp_sign_in=True).url)
    tokens = oauth_client.sign_in("admin", odoo.env_values["ODOO_PASSWORD"])
    oauth_agent = connect_agent(oauth_client.url, tokens["access_token"])
    assert oauth_agent.odoo_whoami()["user"]["login"] == "admin"
    if base_url.startswith("https"):
        with expect_error("invalid_input", "web.base.url.freeze"):
            agent.report_generator(**HTML_REPORT_ARGUMENTS)
    else:
        assert agent.report_generator(**HTML_REPORT_ARGUMENTS)["file"]["size"]
    assert odoo.read_config_parameter("web.base.url") == expected_parameter


def test_host_header_is_not_overridden_behind_reverse_proxy(odoo, start_service, proxy, set_base_url):
    expected_parameter = set_base_url("http://erp.example.com")
    proxy.server_header = "nginx"
    start_service(odoo_url=proxy.url).odoo_whoami()
    assert odoo.read_config_parameter("web.base.url") == expected_parameter and not proxy.count_logins()


def test_web_session_is_used_when_base_url_cannot_change(odoo, start_service, set_base_url):
    expected_parameter = set_base_url("https://erp.example.com")
    assert start_service("sales").report_generator(
        **HTML_REPORT_ARGUMENTS | {"ids": [odoo.create_order(user_id=False)]}
    )["file"]["size"]
    freeze_parameter_id = odoo.create("ir.config_parameter", key="web.base.url.freeze", value="True")
    try:
        assert start_service().report_generator(**HTML_REPORT_ARGUMENTS)["file"]["size"]
    finally:
        odoo("ir.config_parameter", "unlink", [freeze_parameter_id])
    assert odoo.read_config_parameter("web.base.url") == expected_parameter
